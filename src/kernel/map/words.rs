//! Lets a copy that packs narrow elements into 32-bit words, as weights for dot-product instructions are, move words.

use super::tile::COLUMNS;
use super::{DESTINATION, Loop, SOURCE};
use crate::memory::DataType;

/// The source's elements that make one word of the destination.
#[derive(Clone, Copy, Hash)]
pub struct Fields {
    pub count: usize,
    pub stride: isize,
}

/// Takes out the loop over a word, if there is one, and counts the destination in words. So is the source, unless
/// its words must be put together from the fields that this returns.
pub fn in_words(types: &mut [DataType], loops: &mut Vec<Loop>) -> Option<Fields> {
    let (to, from) = (types[DESTINATION], types[SOURCE]);
    let is_exact = to == from || to == DataType::S16 && matches!(from, DataType::S8 | DataType::U8);
    let count = Some(32 / to.bits().max(1)).filter(|count| is_exact && matches!(count, 2 | 4))?;
    let word = loops.iter().position(|each| each.extent == Some(count) && each.strides[DESTINATION] == 1)?;
    let others = || loops.iter().enumerate().filter(|each| each.0 != word).map(|each| each.1);
    let is_aligned = |tensor: usize| others().all(|each| each.strides[tensor] % count as isize == 0);
    let is_long_row =
        |each: &Loop| each.strides == [count as isize, 1] && each.extent.is_none_or(|extent| extent > COLUMNS);
    let stride = loops[word].strides[SOURCE];
    let has_words = to == from && stride == 1 && is_aligned(SOURCE);
    if !is_aligned(DESTINATION) || !has_words && !others().any(is_long_row) {
        return None;
    }
    loops.remove(word);
    for tensor in [DESTINATION, SOURCE].into_iter().take(1 + usize::from(has_words)) {
        loops.iter_mut().for_each(|each| each.strides[tensor] /= count as isize);
        types[tensor] = DataType::S32;
    }
    (!has_words).then_some(Fields { count, stride })
}
