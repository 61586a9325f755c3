//! What a format's name says about its layout.

use arrayvec::ArrayVec;

use super::*;
use crate::memory::{Dims, MAX_BLOCKS};

/// Inner blocks as (axis, size), outermost first.
pub(super) type Blocks = ArrayVec<(usize, usize), MAX_BLOCKS>;

/// Ends the names of weights that are followed by an s32 for each output channel.
const COMPENSATED: &str = "_s8s8";

impl mkldnn_memory_format_t {
    /// The name of a format that fixes a layout.
    fn letters(self) -> Option<&'static str> {
        let is_opaque =
            self <= Self::mkldnn_blocked || (Self::mkldnn_wino_fmt..=Self::mkldnn_format_last).contains(&self);
        self.short_name().filter(|_| !is_opaque)
    }

    /// The order of the axes, outermost first, and the blocks. None unless the name fixes a layout.
    pub(super) fn layout(self) -> Option<(Dims, Blocks)> {
        let letters = self.letters()?.trim_end_matches(COMPENSATED);
        let (outer, inner) = letters.split_at(letters.find(|c: char| c.is_ascii_digit()).unwrap_or(letters.len()));
        let has = |letter: &u8| outer.bytes().any(|own| own.eq_ignore_ascii_case(letter));
        let sequences: [&[u8]; 6] = [b"x", b"ncdhw", b"goidhw", b"tnc", b"ldsnc", b"ldigo"];
        let sequence =
            sequences.into_iter().find(|all| all.iter().filter(|letter| has(letter)).count() == outer.len())?;
        let axis =
            |letter: u8| sequence.iter().filter(|own| has(own)).position(|own| own.eq_ignore_ascii_case(&letter));
        let block = |text: &str| {
            let (size, letter) = text.split_at(text.len() - 1);
            Some((axis(letter.as_bytes()[0])?, size.parse().ok()?))
        };
        let blocks = inner.split_inclusive(char::is_alphabetic).map(block).collect::<Option<_>>()?;
        Some((outer.bytes().map(axis).collect::<Option<_>>()?, blocks))
    }

    /// The blocks of a format that splits an axis twice, which the fields of a descriptor cannot say.
    pub(super) fn nested_blocks(self) -> Option<Blocks> {
        self.layout().map(|layout| layout.1).filter(|blocks| blocks.len() > 2)
    }

    /// How many leading axes number the s32 values that follow the weights; 0 if there are none.
    pub(super) fn compensated_axes(self) -> usize {
        self.letters().filter(|name| name.ends_with(COMPENSATED)).map_or(0, |name| 1 + name.matches('g').count().min(1))
    }

    /// The format whose name is `pattern` with `*` replaced by the letters of so many spatial axes.
    pub(super) fn spelled(pattern: &str, spatial_axes: usize) -> Option<Self> {
        Self::named(&pattern.replace('*', "dhw".get(3_usize.checked_sub(spatial_axes)?..)?))
    }

    /// Row-major for activations of this rank, if that has a name.
    pub(super) fn plain(rank: usize) -> Option<Self> {
        if rank == 1 { Some(Self::mkldnn_x) } else { Self::spelled("nc*", rank.checked_sub(2)?) }
    }
}
