//! From a tile's sums to memory.

use super::cursor::{Cursor, Spot};
use super::{COLUMNS, DESTINATION, OPERANDS, Pitch, ROWS};
use crate::jit::{Address, Vector};
use crate::kernel::epilogue::Epilogue;

/// Divides the sums, applies the epilogue from step `first` on, and stores the results.
pub fn finish<'a>(cursor: &Cursor<'a>, mut sums: Vec<(Spot, Vector<'a>)>, first: usize) {
    let (asm, window) = (cursor.asm, cursor.window);
    let epilogue = window.formula.epilogue.rest(first, window.tensors[DESTINATION].data_type);
    let (divisors, integer) = (&window.formula.divisors, window.formula.arithmetic.is_integer());
    let stays_integer = integer && epilogue.0.is_empty() && divisors.is_empty();

    let is_light = epilogue.is_light_with(asm, window.tensors.iter().map(|tensor| tensor.data_type));
    let needed = if is_light { Epilogue::LIGHT_REGISTERS + 1 } else { asm.isa().registers().min(24) };
    let spilled = sums.split_off(sums.len().saturating_sub(needed.saturating_sub(asm.free_vectors())));
    let spilled: Vec<(Spot, Address)> = spilled.into_iter().map(|(spot, sum)| (spot, sum.set_aside())).collect();

    // For sums of the same channels.
    let store = |sums: Vec<(Spot, Vector<'a>)>| {
        let spots: Vec<Spot> = sums.iter().map(|sum| sum.0).collect();
        let load = |operand: usize, value: usize| cursor.load(OPERANDS + operand, spots[value], false);
        let mean = |(value, (_, sum)): (usize, (Spot, Vector<'a>))| {
            let sum = if integer && !stays_integer { sum.into_float() } else { sum };
            let sum =
                if window.formula.along.is_some_and(|along| along.pitch == Pitch::Two) { sum.in_order() } else { sum };
            let divisor = divisors.iter().map(|&table| load(table, value)).reduce(|left, right| left * right);
            divisor.into_iter().fold(sum, |sum, divisor| sum / divisor)
        };
        let is_shared = |operand: usize| is_uniform(cursor, OPERANDS + operand);
        let results = epilogue.apply_together(sums.into_iter().enumerate().map(mean).collect(), &is_shared, &load);
        spots.iter().zip(results).for_each(|(&spot, result)| cursor.store(DESTINATION, spot, result, stays_integer));
    };
    if is_light {
        let channels = (0..cursor.vectors()).map(|vector| sums.extract_if(.., |sum| sum.0.vector == vector).collect());
        channels.filter(|sums: &Vec<_>| !sums.is_empty()).for_each(store);
    }
    let sums = sums.into_iter().map(|(spot, sum)| (spot, Ok(sum)));
    let sums = sums.chain(spilled.into_iter().map(|(spot, slot)| (spot, Err(slot))));
    asm.interleave(sums, |(spot, sum)| store(vec![(spot, sum.unwrap_or_else(|slot| asm.vector(slot)))]));
}

/// Whether a tensor is the same all over a tile.
pub fn is_uniform(cursor: &Cursor, tensor: usize) -> bool {
    let steps = cursor.window.tensors[tensor].steps;
    steps[COLUMNS] == [0; 3] && (steps[ROWS] == [0; 3] || cursor.band.rows == 1)
}
