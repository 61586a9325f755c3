//! Random words from Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), four for each value of a counter.

use crate::error::Result;
use crate::jit::{Asm, Bits, Generator, Kernel, Vector};
use crate::memory::DataType;
use crate::runtime::Isa;

const ROUNDS: usize = 10;
const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const SIGN: u32 = 1 << 31;

/// How the words from position `x` on, a multiple of four, follow from a seed and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    /// The counter is the offset and `x`, and the key is the seed.
    Independent,
    /// oneDNN's without an offset. The counter is `x, x + 1, x, x + 3`, the key is the low half of the seed twice, and
    /// the third word serves four times.
    Repeating,
}

/// The kernel's arguments are the output, the number of passes and a [`State`].
#[derive(Hash)]
struct Program {
    stream: Stream,
    as_mask: bool,
}

#[repr(C)]
struct State {
    counter: [u32; 4],
    keys: [[u32; 2]; ROUNDS],
    /// With its top bit flipped, for a signed comparison.
    threshold: u32,
}

impl Generator for Program {
    /// Each pair of lanes works on one counter, in its low half.
    fn emit(&self, asm: &Asm) {
        let [output, passes, state] = [0, 1, 2].map(|index| asm.scalar(asm.argument(index)));
        let word = |offset: usize, index: usize| asm.broadcast_bytes(state.at(offset + 4 * index), 4);
        let (lanes, repeats) = (asm.lanes() as u32, self.stream == Stream::Repeating);
        let places: Vec<u32> = (0..lanes).map(|lane| lane / 4 * 4 + lane % 4 / 2 * lanes).collect();
        let position = asm.vector(asm.constant(&places));
        let data_type = if self.as_mask { DataType::U8 } else { DataType::S32 };
        asm.count_down(&passes, || {
            asm.interleave(0..2, |half| {
                let start = |index| match word(std::mem::offset_of!(State, counter), index) {
                    base if repeats || index == 2 => base.integer_add(&position).integer_add(Bits(half * 2 * lanes)),
                    base => base,
                };
                let words = (0..ROUNDS).fold([0, 1, 2, 3].map(start), |[a, b, c, d], round| {
                    let key = |index| word(std::mem::offset_of!(State, keys), 2 * round + index);
                    let (a, c) = (a.wide_multiply(Bits(MULTIPLIERS[0])), c.wide_multiply(Bits(MULTIPLIERS[1])));
                    let high = |product: &Vector| asm.shuffle_two(product, product, [1, 1, 3, 3]);
                    [b ^ key(0) ^ high(&c), c, d ^ key(1) ^ high(&a), a]
                });
                let [first, _, second, _] = asm.transpose_quarters(words);
                for (index, words) in [first, second].into_iter().enumerate() {
                    let mut words = if repeats { words.shuffle([2; 4]) } else { words };
                    if self.as_mask {
                        let threshold = word(std::mem::offset_of!(State, threshold), 0);
                        let exceeds = (words ^ Bits(SIGN)).integer_greater(threshold);
                        words = asm.vector(Bits(1)).keep_where(&exceeds);
                    }
                    let place = data_type.bytes((2 * half as usize + index) * asm.lanes());
                    words.store_integers(data_type, output.at(place), asm.lanes());
                }
            });
            position.accumulate_integers(Bits(4 * lanes));
            asm.advance(&output, data_type.bytes(4 * asm.lanes()));
        });
    }
}

#[derive(Clone)]
pub struct Noise {
    kernel: Kernel,
    stream: Stream,
    passes: usize,
}

impl Noise {
    /// The words of one call.
    pub const BLOCK: usize = 1024;

    /// With `as_mask`, each word becomes a byte: 1 if it exceeds a threshold, or else 0.
    pub fn new(isa: Isa, stream: Stream, as_mask: bool) -> Result<Self> {
        let kernel = Kernel::new(isa, &Program { stream, as_mask })?;
        Ok(Self { kernel, stream, passes: Self::BLOCK / (4 * isa.lanes()) })
    }

    /// # Safety
    /// `output` has room for a block.
    pub unsafe fn run(&self, output: *mut u8, block: usize, seed: u64, offset: u64, threshold: u32) {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let ([x, far], seed, offset) = (halves((block * Self::BLOCK) as u64), halves(seed), halves(offset));
        let (counter, key) = match self.stream {
            Stream::Independent => ([offset[0], offset[1], x, far], seed),
            Stream::Repeating => ([x, x + 1, x, x + 3], [seed[0]; 2]),
        };
        let key_of = |round| [0, 1].map(|half| key[half].wrapping_add(KEY_STEPS[half].wrapping_mul(round as u32)));
        let state = State { counter, keys: std::array::from_fn(key_of), threshold: threshold ^ SIGN };
        // SAFETY: the caller's contract.
        unsafe { self.kernel.run(&[output as usize, self.passes, &raw const state as usize]) }
    }
}
