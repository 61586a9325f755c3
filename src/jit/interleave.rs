//! Overlapping independent chains of instructions.

use iced_x86::{Instruction, OpKind, Register};

use super::assembler::{Address, Asm, Item, Raw, class};

/// More streams than this cover no further latency.
const MOST_STREAMS: usize = 6;
const CLASSES: [u64; 3] = [class::VECTOR, class::SCALAR, class::MASK];

/// Where an item's vector of constants is in the pool, and its lanes.
fn constant_of(item: &Item) -> Option<(u64, u8)> {
    let Item::Instruction(instruction, Some((_, lanes))) = item else { return None };
    Some((instruction.memory_displacement64(), *lanes))
}

fn read_from(instruction: &mut Instruction, operand: u8, register: Register) {
    instruction.set_op_kind(operand.into(), OpKind::Register);
    instruction.set_op_register(operand.into(), register);
}

impl Asm {
    /// Emits `stream` for each item and shuffles the instructions of as many streams together as there are registers
    /// for, so that long chains of dependent instructions overlap. Streams must be alike, independent of each other,
    /// and free of jumps.
    pub fn interleave<T, R>(&self, items: impl IntoIterator<Item = T>, mut stream: impl FnMut(T) -> R) -> Vec<R> {
        let (mut items, mut touched) = (items.into_iter(), self.touched.get());
        let (mut starts, mut held, mut results) = (Vec::new(), 0, Vec::new());
        while let Some(item) = items.next() {
            starts.push(self.items.borrow().len());
            let free_before = self.free.get();
            self.touched.set(0);
            results.push(stream(item));
            let mine = self.touched.get();
            touched |= mine;
            held |= mine & self.free.get();
            self.free.set(self.free.get() & !held);
            // A later stream may need a register that this one did not, for a tail or a far address.
            let room = |class: u64| {
                let spare = (self.free.get() & class).count_ones().checked_sub(1);
                spare
                    .map_or(0, |spare| spare.checked_div((mine & free_before & class).count_ones()).unwrap_or(u32::MAX))
            };
            let most = MOST_STREAMS.min(starts.len() + CLASSES.map(room).into_iter().min().unwrap_or(0) as usize);
            let waiting = starts.len() + items.size_hint().0.max(1);
            // Groups of equal size, so that no stream is left alone.
            if starts.len() >= waiting.div_ceil(waiting.div_ceil(most)) {
                self.merge_streams(&mut starts, std::mem::take(&mut held));
                touched |= self.touched.get();
            }
        }
        self.merge_streams(&mut starts, held);
        self.touched.set(touched | self.touched.get());
        results
    }

    fn merge_streams(&self, starts: &mut Vec<usize>, held: u64) {
        if let [first, _, ..] = starts[..] {
            let all = self.items.borrow_mut().split_off(first);
            let ends = starts[1..].iter().map(|end| end - first).chain([all.len()]);
            let streams: Vec<&[Item]> = starts.iter().zip(ends).map(|(start, end)| &all[start - first..end]).collect();
            for position in 0..streams.iter().map(|stream| stream.len()).max().unwrap_or(0) {
                self.emit_together(streams.iter().filter_map(|stream| stream.get(position)));
            }
        }
        self.free.set(self.free.get() | held);
        starts.clear();
    }

    /// Loads a constant once if all the items read it: otherwise the loads, not the arithmetic, would set the pace.
    fn emit_together<'i>(&self, items: impl Iterator<Item = &'i Item> + Clone) {
        let shared = items.clone().nth(1).and_then(constant_of).filter(|_| self.free_vectors() > 0);
        let Some((place, lanes)) = shared.filter(|_| items.clone().all(|item| constant_of(item) == shared)) else {
            return self.items.borrow_mut().extend(items);
        };
        let value = self.narrowed(lanes.into(), || self.vector(Address::new(Register::RIP, place as i64)));
        let Raw::Register(register) = self.sized(&value, lanes.into()) else { unreachable!("a vector is a register") };
        self.items.borrow_mut().extend(items.copied().map(|mut item| {
            if let Item::Instruction(instruction, constant) = &mut item {
                constant.take().into_iter().for_each(|(operand, _)| read_from(instruction, operand, register));
            }
            item
        }));
    }

    /// Notes that the last instruction reads `operand` as a whole vector, which a register could stand in for.
    pub(super) fn mark_constant(&self, operand: usize) {
        if let Some(Item::Instruction(_, constant)) = self.items.borrow_mut().last_mut() {
            *constant = Some((operand as u8, self.lanes() as u8));
        }
    }
}
