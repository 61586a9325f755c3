//! From a list of instructions to a function's bytes.

use dynasmrt::relocations::{Relocation, RelocationKind, RelocationSize};
use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmLabelApi, VecAssembler};
use iced_x86::{Code, Encoder, IcedError, Instruction, Register};

use super::assembler::{Address, Asm, Item, PINNED_MASKS, Raw};
use crate::error::{Error, Result};
use crate::runtime::Isa;

/// The constants and then the code of a function, and where that starts.
pub fn function(isa: Isa, emit: impl FnOnce(&Asm)) -> Result<(Vec<u8>, usize)> {
    let asm = Asm::new(isa);
    emit(&asm);
    let opening = add_frame(&asm);
    if let Some(reason) = asm.failure.get() {
        return Err(Error::Runtime(format!("kernel generation failed: {reason}")));
    }
    let items = asm.items.borrow();
    let bytes = encode(&asm, items[opening..].iter().chain(&items[..opening]));
    Ok((
        bytes.map_err(|reason| Error::Runtime(format!("kernel encoding failed: {reason}")))?,
        asm.constants.borrow().len(),
    ))
}

/// Adds what the System V calling convention asks for, now that the body's needs are known. The opening comes last,
/// from the item that this returns.
fn add_frame(asm: &Asm) -> usize {
    use Register::{R12, R13, R14, R15, RAX, RBP, RBX, RSP};
    let is_used = |register: &Register| asm.ever_used.get() >> (32 + *register as u32 - RAX as u32) & 1 == 1;
    let saved = [RBX, RBP, R12, R13, R14, R15].into_iter().filter(is_used);
    let caller_stack = (asm.stack_bytes.get() > 0).then(|| asm.stack(size_of::<usize>()));
    let (stack, spare) = (Raw::Register(RSP), Raw::Register(RAX));

    if let Some(slot) = caller_stack {
        asm.emit(Code::Mov_r64_rm64, &[stack, Raw::Memory(slot)]);
    }
    saved.clone().rev().for_each(|register| asm.emit(Code::Pop_r64, &[Raw::Register(register)]));
    if asm.isa() > Isa::Sse41 {
        asm.emit(Code::VEX_Vzeroupper, &[]);
    }
    asm.emit(Code::Retnq, &[]);

    let opening = asm.items.borrow().len();
    saved.for_each(|register| asm.emit(Code::Push_r64, &[Raw::Register(register)]));
    if let Some(slot) = caller_stack {
        asm.emit(Code::Mov_r64_rm64, &[spare, stack]);
        asm.emit(Code::Lea_r64_m, &[stack, Raw::Memory(Address::new(RSP, -(asm.stack_bytes.get() as i64)))]);
        asm.emit(Code::And_rm64_imm32, &[stack, Raw::Integer(-64)]);
        asm.emit(Code::Mov_rm64_r64, &[Raw::Memory(slot), spare]);
    }
    for (register, &mask) in PINNED_MASKS.into_iter().zip(asm.pinned_masks.borrow().iter()) {
        asm.set_mask(register, mask);
    }
    opening
}

fn encode<'i>(asm: &Asm, items: impl Iterator<Item = &'i Item>) -> std::result::Result<Vec<u8>, String> {
    let (constants, labels, bytes) = (asm.constants.borrow(), asm.labels.get(), 8 * asm.items.borrow().len());
    let mut output =
        VecAssembler::<X64Relocation>::new_with_capacity(0, constants.len() + bytes, 0, 0, labels, 0, labels);
    output.extend(constants.iter());
    let labels: Vec<_> = (0..labels).map(|_| output.new_dynamic_label()).collect();
    let describe = |error: IcedError| error.to_string();
    let (mut encoder, mut position) = (Encoder::try_with_capacity(64, bytes).map_err(describe)?, constants.len());
    let flush = |encoder: &mut Encoder, output: &mut VecAssembler<_>| {
        let mut bytes = encoder.take_buffer();
        output.extend(bytes.drain(..));
        encoder.set_buffer(bytes);
    };
    for item in items {
        let mut append = |instruction: &Instruction| {
            let length = encoder.encode(instruction, position as u64);
            length.map(|length| position += length).map_err(|error| format!("{:?}: {error}", instruction.code()))
        };
        match item {
            Item::Instruction(instruction, _) => append(instruction)?,
            Item::Bind(label) => {
                flush(&mut encoder, &mut output);
                output.dynamic_label(labels[label.0]);
            }
            Item::Jump(code, label) => {
                append(&Instruction::with_branch(*code, 0).map_err(describe)?)?;
                flush(&mut encoder, &mut output);
                let relocation = X64Relocation::from_size(RelocationKind::Relative, RelocationSize::DWord);
                output.dynamic_relocation(labels[label.0], 0, 4, 0, relocation);
            }
        }
    }
    flush(&mut encoder, &mut output);
    output.finalize().map_err(|error| error.to_string())
}
