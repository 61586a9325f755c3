//! The instructions of each kind of product.

use super::Product;
use crate::jit::{Address, Asm, Operand, Vector};
use crate::memory::DataType;

impl Product {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::WordPairs | Self::WordQuads | Self::ByteQuads)
    }

    pub(super) fn accumulate(self, sum: &Vector, value: impl Operand) {
        if self.is_integer() { sum.accumulate_integers(value) } else { sum.accumulate(value) }
    }

    /// One step of `right` for each of `lanes` lanes.
    pub(super) fn load_right(self, asm: &Asm, data_type: DataType, address: Address, lanes: usize) -> Vector<'_> {
        match (self, data_type) {
            (Self::Float, _) => asm.load(data_type, address, lanes),
            (Self::WordPairs, DataType::S8) => asm.load_byte_pairs(address, lanes),
            _ => asm.load_bytes(address, lanes * 4),
        }
    }

    /// Adds `left(row) * right(vector)` to each of `sums`, which has `vectors` to a row.
    pub(super) fn outer<'a>(
        self,
        sums: &[Vector<'a>],
        vectors: usize,
        left: impl Fn(usize) -> Vector<'a>,
        right: impl Fn(usize) -> Vector<'a>,
    ) {
        let rows = sums.len() / vectors;
        let multiply = |row: usize, vector: usize, left: &Vector, right: &Vector| {
            let sum = &sums[row * vectors + vector];
            match self {
                Self::Float => sum.add_product(left, right),
                Self::Bf16Pairs => sum.add_bf16_products(left, right),
                Self::WordPairs | Self::WordQuads => sum.add_pair_products(left, right),
                Self::ByteQuads => sum.add_quad_products(left, right),
            }
        };
        // The shorter side of the tile stays in registers while the other passes through one.
        if rows >= vectors {
            let rights: Vec<Vector> = (0..vectors).map(right).collect();
            for (row, left) in (0..rows).map(left).enumerate() {
                rights.iter().enumerate().for_each(|(vector, right)| multiply(row, vector, &left, right));
            }
        } else {
            // The last vector may be ragged, and take a second register to load, so it comes first.
            let last = (vectors - 1, right(vectors - 1));
            let lefts: Vec<Vector> = (0..rows).map(left).collect();
            for (vector, right) in [last].into_iter().chain((0..vectors - 1).map(|vector| (vector, right(vector)))) {
                lefts.iter().enumerate().for_each(|(row, left)| multiply(row, vector, left, &right));
            }
        }
    }
}
