//! From a tile's sums to memory.

use super::cursor::{Cursor, Spot};
use super::{Arithmetic, DESTINATION, OPERANDS};
use crate::jit::{self, Vector};
use crate::kernel::epilogue::Epilogue;

/// Divides the sums, applies `epilogue` and stores the results.
pub fn finish<'a>(cursor: &Cursor<'a>, mut sums: Vec<(Spot, Vector<'a>)>, epilogue: &Epilogue) {
    let (asm, window) = (cursor.asm, cursor.window);
    let (divisors, integer) = (&window.formula.divisors, window.formula.arithmetic == Arithmetic::Integer);
    let stays_integer = integer && epilogue.0.is_empty() && divisors.is_empty();

    let is_light =
        epilogue.is_light() && !window.tensors.iter().any(|tensor| jit::is_costly(asm.isa(), tensor.data_type));
    let needed = if is_light { Epilogue::LIGHT_REGISTERS + 1 } else { asm.isa().registers().min(24) };
    let mut spilled = Vec::new();
    while asm.free_vectors() < needed
        && let Some((spot, sum)) = sums.pop()
    {
        let slot = asm.stack(4 * asm.lanes());
        sum.save(slot);
        spilled.push((spot, Err(slot)));
    }

    let sums = sums.into_iter().map(|(spot, sum)| (spot, Ok(sum))).chain(spilled.into_iter().rev());
    let store = |(spot, sum): (Spot, Result<Vector<'a>, jit::Address>)| {
        let operand = |operand| cursor.load(OPERANDS + operand, spot, false);
        let mut sum = sum.unwrap_or_else(|slot| asm.vector(slot));
        if integer && !stays_integer {
            sum = sum.into_float();
        }
        if let Some(divisor) = divisors.iter().map(|&table| operand(table)).reduce(|left, right| left * right) {
            sum = sum / divisor;
        }
        cursor.store(DESTINATION, spot, epilogue.apply(sum, &operand), stays_integer);
    };
    if is_light {
        sums.for_each(store);
    } else {
        asm.interleave(sums, store);
    }
}
