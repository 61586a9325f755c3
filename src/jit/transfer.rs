//! Moving bytes between memory and vectors, touching no byte more than is named.

use iced_x86::{Code, Register};

use super::assembler::{Address, Asm, PINNED_MASKS, Raw};
use super::opcode::{self, Opcode};
use super::vector::{Condition, Operand, Vector};
use crate::memory::DataType;
use crate::runtime::Isa;

/// Bytes that are adjacent both in a register, from `position`, and in memory, from `address`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub position: usize,
    pub address: Address,
    pub bytes: usize,
}

/// Joins elements of `size` bytes, each in its lane's place or absent, into runs.
pub(super) fn runs(size: usize, elements: impl IntoIterator<Item = Option<Address>>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (lane, address) in elements.into_iter().enumerate() {
        match (runs.last_mut(), address) {
            (_, None) => {}
            (Some(run), Some(address))
                if run.position + run.bytes == lane * size && run.address + run.bytes == address =>
            {
                run.bytes += size;
            }
            (_, Some(address)) => runs.push(Run { position: lane * size, address, bytes: size }),
        }
    }
    runs
}

/// Cuts runs into what one instruction moves: a power of two of bytes, up to 16, aligned in the register.
fn chunks(runs: &[Run]) -> Vec<Run> {
    let mut chunks = Vec::new();
    for &(mut run) in runs {
        while run.bytes > 0 {
            let bytes = 1 << run.bytes.ilog2().min((run.position | 16).trailing_zeros());
            chunks.push(Run { bytes, ..run });
            run = Run { position: run.position + bytes, address: run.address + bytes, bytes: run.bytes - bytes };
        }
    }
    chunks
}

impl Asm {
    pub(super) fn set_mask(&self, register: Register, mask: u64) {
        let constant = self.constant(&[mask as u32, (mask >> 32) as u32]);
        self.emit(Code::VEX_Kmovq_kr_km64, &[Raw::Register(register), Raw::Memory(constant)]);
    }

    /// Moves the first `bytes` of a vector in one instruction, if the ISA has one. `forms` are the instructions
    /// for 32-bit lanes and for bytes.
    fn move_at_once(&self, forms: [Opcode; 2], bytes: usize, operands: [&dyn Operand; 2], zeroing: bool) -> bool {
        let whole = bytes >= 16 && bytes.is_power_of_two();
        if !whole && (!self.has_masks() || bytes.is_power_of_two()) {
            return false;
        }
        self.narrowed(bytes.div_ceil(4), || {
            let operands = operands.map(|operand| self.raw(&operand));
            let (form, count) = if bytes.is_multiple_of(4) { (forms[0], bytes / 4) } else { (forms[1], bytes) };
            let code = form.code(self.isa(), self.lanes());
            if whole {
                return self.emit(code, &operands);
            }
            let mask = (1 << count) - 1;
            let mut pinned = self.pinned_masks.borrow_mut();
            if !pinned.contains(&mask) && pinned.len() < PINNED_MASKS.len() {
                pinned.push(mask);
            }
            if let Some(index) = pinned.iter().position(|&known| known == mask) {
                return self.emit_masked(code, &operands, PINNED_MASKS[index], zeroing);
            }
            let condition = self.condition();
            self.set_mask(condition.mask(), mask);
            self.emit_masked(code, &operands, condition.mask(), zeroing);
        });
        true
    }

    /// A vector of `runs`, and zero elsewhere.
    pub(super) fn load_runs(&self, runs: &[Run]) -> Vector<'_> {
        let is_alternate = |(lane, run): (usize, &Run)| {
            (run.position, run.address, run.bytes) == (4 * lane, runs[0].address + 8 * lane, 4)
        };
        let fills = (self.lanes() / 2 + 1..=self.lanes()).contains(&runs.len());
        if fills && self.free_vectors() >= 3 && runs.iter().enumerate().all(is_alternate) {
            let (start, width) = (runs[0].address, 4 * self.lanes());
            let high = self.load_bytes(start + width, 8 * runs.len() - 4 - width);
            return self.load_bytes(start, width).even_lanes(high).in_order();
        }
        let result = self.undefined();
        if let [Run { position: 0, address, bytes }] = *runs
            && self.move_at_once([opcode::LOAD, opcode::LOAD_BYTES], bytes, [&result, &address], true)
        {
            return result;
        }
        if runs.first().is_none_or(|run| run.position >= 16) {
            result.clear();
        }
        for group in chunks(runs).chunk_by(|left, right| left.position / 16 == right.position / 16) {
            match (group[0].position / 16, group) {
                (0, _) => self.load_quarter(&result, group),
                (quarter, [Run { bytes: 16, address, .. }]) => result.insert_quarter(quarter, address),
                (quarter, _) => {
                    let part = self.undefined();
                    self.load_quarter(&part, group);
                    result.insert_quarter(quarter, &part);
                }
            }
        }
        result
    }

    fn load_quarter(&self, target: &Vector, chunks: &[Run]) {
        self.narrowed(4, || {
            let register = self.raw(target);
            let opening = match (chunks[0].position % 16, chunks[0].bytes) {
                (0, 16) => Some(opcode::LOAD),
                (0, 8) => Some(opcode::LOAD_64),
                (0, 4) => Some(opcode::LOAD_32),
                _ => None,
            };
            match opening {
                Some(load) => self.instruction(load, &[register, Raw::Memory(chunks[0].address)]),
                None => target.clear(),
            }
            for chunk in &chunks[opening.is_some().into()..] {
                let inserts = [opcode::INSERT_8, opcode::INSERT_16, opcode::INSERT_32, opcode::INSERT_64];
                let lane = Raw::Byte((chunk.position % 16 / chunk.bytes) as u8);
                let operands = [register, register, Raw::Memory(chunk.address), lane];
                self.instruction(inserts[chunk.bytes.ilog2() as usize], &operands[(self.isa() == Isa::Sse41).into()..]);
            }
        });
    }

    pub(super) fn store_runs(&self, value: &Vector, runs: &[Run]) {
        if let [Run { position: 0, address, bytes }] = *runs
            && self.move_at_once([opcode::STORE, opcode::STORE_BYTES], bytes, [&address, value], false)
        {
            return;
        }
        for group in chunks(runs).chunk_by(|left, right| left.position / 16 == right.position / 16) {
            match (group[0].position / 16, group) {
                (0, _) => self.store_quarter(value, group),
                (quarter, [Run { bytes: 16, address, .. }]) => value.extract_quarter(quarter, address),
                (quarter, _) => self.store_quarter(&value.quarter(quarter), group),
            }
        }
    }

    fn store_quarter(&self, value: &Vector, chunks: &[Run]) {
        self.narrowed(4, || {
            for chunk in chunks {
                let extracts = [opcode::EXTRACT_8, opcode::EXTRACT_16, opcode::EXTRACT_32, opcode::EXTRACT_64];
                let lane = chunk.position % 16 / chunk.bytes;
                let operands = [Raw::Memory(chunk.address), self.raw(value), Raw::Byte(lane as u8)];
                match (lane, chunk.bytes) {
                    (0, 16) => self.instruction(opcode::STORE, &operands[..2]),
                    (0, 8) => self.instruction(opcode::STORE_64, &operands[..2]),
                    (0, 4) => self.instruction(opcode::STORE_32, &operands[..2]),
                    (_, bytes) => self.instruction(extracts[bytes.ilog2() as usize], &operands),
                }
            }
        });
    }

    /// Exactly `bytes` bytes, unconverted, and zero after them.
    pub fn load_bytes(&self, address: Address, bytes: usize) -> Vector<'_> {
        self.load_runs(&[Run { position: 0, address, bytes }])
    }

    /// As [`Asm::load_integers`] where `condition` holds, and `other` or zero elsewhere. Elements have 32 bits, which
    /// needs AVX2, or are u8 without `other`, which needs AVX-512.
    pub fn load_where(
        &self,
        condition: &Condition,
        data_type: DataType,
        address: Address,
        other: Option<&Vector>,
    ) -> Vector<'_> {
        let (result, memory) = (self.undefined(), Raw::Memory(address));
        let masked = |opcode: Opcode, operands: &[Raw], zeroing| {
            self.emit_masked(opcode.code(self.isa(), self.lanes()), operands, condition.mask(), zeroing);
        };
        match other {
            _ if !self.has_masks() => {
                self.instruction(opcode::LOAD_MASKED, &[self.raw(&result), self.raw(&condition.vector()), memory]);
                let blend =
                    |other| [self.raw(&result), self.raw(other), self.raw(&result), self.raw(&condition.vector())];
                other.into_iter().for_each(|other| self.instruction(opcode::BLEND, &blend(other)));
            }
            Some(other) => masked(opcode::BLEND, &[self.raw(&result), self.raw(other), memory], false),
            None if data_type == DataType::U8 => masked(opcode::FROM_U8, &[self.raw(&result), memory], true),
            None => masked(opcode::LOAD, &[self.raw(&result), memory], true),
        }
        result
    }

    /// As [`Asm::load_bytes`], from pieces that follow each other in the vector.
    pub fn load_pieces(&self, pieces: impl IntoIterator<Item = (Address, usize)>) -> Vector<'_> {
        let mut runs: Vec<Run> = Vec::new();
        for (address, bytes) in pieces {
            match runs.last_mut() {
                Some(last) if last.address + last.bytes == address => last.bytes += bytes,
                last => {
                    let position = last.map_or(0, |last| last.position + last.bytes);
                    runs.push(Run { position, address, bytes });
                }
            }
        }
        self.load_runs(&runs)
    }

    /// The element of `size` bytes (2 or 4) at `address`, repeated throughout a vector.
    pub fn broadcast_bytes(&self, address: Address, size: usize) -> Vector<'_> {
        if self.isa() == Isa::Sse41 {
            let value = self.load_bytes(address, size);
            return match size {
                4 => value.shuffle([0; 4]),
                _ => value.shuffle_bytes(std::array::from_fn(|byte| (byte % size) as u8)),
            };
        }
        let result = self.undefined();
        let broadcast = if size == 2 { opcode::BROADCAST_16 } else { opcode::BROADCAST_32 };
        self.instruction(broadcast, &[self.raw(&result), Raw::Memory(address)]);
        result
    }

    /// Orders earlier streaming stores before later stores.
    pub fn fence(&self) {
        self.emit(Code::Sfence, &[]);
    }
}

impl Vector<'_> {
    /// Writes exactly the first `bytes` bytes, unconverted.
    pub fn store_bytes(&self, address: Address, bytes: usize) {
        self.asm.store_runs(self, &[Run { position: 0, address, bytes }]);
    }

    /// Writes the whole vector, unconverted.
    pub fn save(&self, address: Address) {
        self.store_bytes(address, self.asm.lanes() * 4);
    }

    /// Frees the register, and returns where on the stack its value is.
    pub fn set_aside(self) -> Address {
        let slot = self.asm.stack(self.asm.lanes() * 4);
        self.save(slot);
        slot
    }

    /// Writes the whole vector past the caches, to an address aligned to its size. End with [`Asm::fence`].
    pub fn stream(&self, address: Address) {
        self.asm.instruction(opcode::STORE_STREAMING, &[Raw::Memory(address), self.asm.raw(self)]);
    }
}
