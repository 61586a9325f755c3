//! A guarded tensor of any layout and type, reached by logical position.

use super::guarded::UNTOUCHED;
use super::{Edge, Guarded, scalar};
use dnnl::memory::{DataType, Dims, MemoryDesc};

/// Every position within `dims`, in row-major order.
pub fn positions(dims: &[usize]) -> impl Iterator<Item = Dims> + use<> {
    let dims: Dims = dims.iter().copied().collect();
    let first = (!dims.is_empty() && !dims.contains(&0)).then(|| dims.iter().map(|_| 0).collect());
    std::iter::successors(first, move |position: &Dims| {
        let axis = (0..dims.len()).rfind(|&axis| position[axis] + 1 < dims[axis])?;
        let mut next = position.clone();
        next[axis] += 1;
        next[axis + 1..].fill(0);
        Some(next)
    })
}

/// How far a result may be from its reference before it is rounded to its tensor's type.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    pub const EXACT: Self = Self::of(0.0);

    /// This much of the reference's magnitude, plus as much again of 1.
    pub const fn of(error: f64) -> Self {
        Self { absolute: error, relative: error }
    }
}

pub struct Tensor {
    pub desc: MemoryDesc,
    /// Ends with the last element.
    pub bytes: Guarded,
}

impl Tensor {
    /// An output: its elements, padding and gaps all hold junk.
    pub fn new(desc: &MemoryDesc) -> Self {
        assert!(!desc.is_any(), "ask the planned descriptor for the layout");
        Self { desc: desc.clone(), bytes: Guarded::new(desc.span(), Edge::End) }
    }

    /// Values are rounded to the type. The padding is zero and the gaps hold junk.
    pub fn from_fn(desc: &MemoryDesc, mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut tensor = Self::new(desc);
        for position in positions(desc.padded_dims()) {
            let bits = if tensor.holds(&position) { scalar::encode(desc.data_type(), value(&position)) } else { 0 };
            tensor.set_bits(desc.offset_of(&position), bits);
        }
        tensor
    }

    pub fn copy_at(&self, edge: Edge) -> Self {
        let mut bytes = Guarded::new(self.bytes.len(), edge);
        bytes.copy_from_slice(&self.bytes);
        Self { desc: self.desc.clone(), bytes }
    }

    pub fn get(&self, position: &[usize]) -> f64 {
        assert!(self.holds(position), "{position:?} is outside {:?}", self.desc);
        scalar::decode(self.desc.data_type(), self.bits(self.desc.offset_of(position)))
    }

    pub fn set(&mut self, position: &[usize], value: f64) {
        self.set_bits(self.desc.offset_of(position), scalar::encode(self.desc.data_type(), value));
    }

    /// As [`Self::get`], with axes of one element repeated.
    pub fn broadcast(&self, position: &[usize]) -> f64 {
        let kept = position.iter().zip(self.desc.dims()).map(|(&index, &dim)| if dim == 1 { 0 } else { index });
        self.get(&kept.collect::<Dims>())
    }

    /// The elements in row-major order.
    pub fn values(&self) -> Vec<f64> {
        positions(self.desc.dims()).map(|position| self.get(&position)).collect()
    }

    /// Asserts that each element is what storing a value within the tolerance of the reference would give.
    #[track_caller]
    pub fn assert_matches(&self, tolerance: Tolerance, mut reference: impl FnMut(&[usize]) -> f64) {
        let stored = |value| scalar::round_to(self.desc.data_type(), value);
        for position in positions(self.desc.dims()) {
            let (found, expected) = (self.get(&position), reference(&position));
            let slack = tolerance.absolute + tolerance.relative * expected.abs();
            let is_close = (stored(expected - slack)..=stored(expected + slack)).contains(&found);
            let is_same = found == stored(expected) || found.is_nan() && stored(expected).is_nan();
            assert!(is_close || is_same, "{found} instead of {expected} at {position:?} of {:?}", self.desc);
        }
    }

    /// Asserts that the padding is zero and that nothing between or around the elements was written.
    #[track_caller]
    pub fn assert_tidy(&self) {
        assert!(self.bytes.surroundings_are_untouched(), "a write outside {:?}", self.desc);
        if self.desc.is_dense() && self.desc.offset() == 0 && !self.desc.has_padding() {
            return;
        }
        let mut gaps = self.copy_at(Edge::End);
        for position in positions(self.desc.padded_dims()) {
            let offset = self.desc.offset_of(&position);
            assert!(self.holds(&position) || self.bits(offset) == 0, "padding {position:?} of {:?}", self.desc);
            gaps.set_bits(offset, u64::MAX);
        }
        // The spare half of a 4-bit tensor's last byte may hold anything.
        let checked = gaps.bytes.len().saturating_sub(1);
        let written = gaps.bytes[..checked].iter().position(|&byte| byte != UNTOUCHED);
        assert_eq!(written, None, "a write to a gap in {:?}", self.desc);
    }

    fn holds(&self, position: &[usize]) -> bool {
        position.len() == self.desc.rank() && position.iter().zip(self.desc.dims()).all(|(index, dim)| index < dim)
    }

    fn bits(&self, offset: usize) -> u64 {
        match DataType::bits(self.desc.data_type()) / 8 {
            0 => u64::from(self.bytes[offset / 2] >> (offset % 2 * 4) & 0xf),
            size => self.bytes[offset * size..][..size].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        }
    }

    fn set_bits(&mut self, offset: usize, bits: u64) {
        match DataType::bits(self.desc.data_type()) / 8 {
            0 => {
                let (byte, shift) = (&mut self.bytes[offset / 2], offset % 2 * 4);
                *byte = *byte & !(0xf << shift) | (bits as u8 & 0xf) << shift;
            }
            size => self.bytes[offset * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]),
        }
    }
}
