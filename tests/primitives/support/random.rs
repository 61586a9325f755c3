//! Seeded random choices.

use dnnl::memory::{DataType, MemoryDesc};
use std::ops::RangeInclusive;

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    /// A whole number. Small ones keep sums of products exact.
    pub fn integer(&mut self, range: RangeInclusive<i32>) -> f64 {
        f64::from(*range.start()) + self.below(range.end().abs_diff(*range.start()) as usize + 1) as f64
    }

    /// A number that an `f32` holds exactly.
    pub fn real(&mut self, low: f64, high: f64) -> f64 {
        f64::from((low + (high - low) * (self.bits() as f64 / u64::MAX as f64)) as f32)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }

    /// A dense layout that clients use: row-major, channels last, or channels in blocks of 8 or 16.
    pub fn common_layout(&mut self, dims: &[usize], data_type: DataType) -> MemoryDesc {
        let order: Vec<_> = (0..dims.len()).collect();
        let layout = match self.below(4) {
            1 => MemoryDesc::channels_last(dims, data_type),
            choice @ 2.. if dims.len() > 2 => MemoryDesc::with_order(dims, data_type, &order, &[(1, 2 << choice)]),
            _ => MemoryDesc::plain(dims, data_type),
        };
        layout.unwrap()
    }

    /// Any layout: a common one, or permuted axes with inner blocks or with gaps and an offset.
    pub fn layout(&mut self, dims: &[usize], data_type: DataType) -> MemoryDesc {
        let mut order: Vec<_> = (0..dims.len()).collect();
        self.shuffle(&mut order);
        let layout = match self.below(5) {
            0 => MemoryDesc::with_order(dims, data_type, &order, &[]),
            1 => {
                let count = self.size(1..=3);
                let sizes: &[usize] = if count == 3 { &[2, 4] } else { &[2, 3, 4, 8, 16] };
                let blocks: Vec<_> = (0..count).map(|_| (self.below(dims.len()), self.pick(sizes))).collect();
                MemoryDesc::with_order(dims, data_type, &order, &blocks)
            }
            2 => {
                // A tensor has to start on a byte.
                let most_offset = usize::from(data_type.bits() >= 8);
                let offsets: Vec<_> = dims.iter().map(|_| self.size(0..=most_offset)).collect();
                let whole: Vec<_> =
                    dims.iter().zip(&offsets).map(|(dim, offset)| dim + offset + self.below(2)).collect();
                MemoryDesc::with_order(&whole, data_type, &order, &[]).unwrap().submemory(dims, &offsets)
            }
            _ => Ok(self.common_layout(dims, data_type)),
        };
        layout.unwrap()
    }
}
