//! Layouts in letter notation: `aBcd16b` lists the axes from the outermost, blocked ones in capitals, then the blocks.

use arrayvec::ArrayVec;

use super::{DataType, Dims, Format, MAX_BLOCKS, MemoryDesc};
use crate::error::Result;
use crate::invalid;

type Blocks = ArrayVec<(usize, usize), MAX_BLOCKS>;

fn parse(tag: &str) -> Option<(Dims, Blocks)> {
    let (mut order, mut blocks) = (Dims::new(), Blocks::new());
    let mut size: Option<usize> = None;
    for character in tag.bytes() {
        if character.is_ascii_digit() {
            size = Some(size.unwrap_or(0).checked_mul(10)?.checked_add((character - b'0').into())?);
            continue;
        }
        let axis = character.is_ascii_alphabetic().then(|| usize::from(character.to_ascii_lowercase() - b'a'))?;
        match size.take() {
            Some(size) => blocks.try_push((axis, size)).ok()?,
            None => order.try_push(axis).ok().filter(|()| blocks.is_empty())?,
        }
    }
    size.is_none().then_some((order, blocks))
}

impl MemoryDesc {
    /// The dense layout that `tag` spells.
    pub fn with_tag(dims: &[usize], data_type: DataType, tag: &str) -> Result<Self> {
        let (order, blocks) = parse(tag).ok_or_else(|| invalid!("{tag:?} does not spell a layout"))?;
        Self::with_order(dims, data_type, &order, &blocks)
    }

    /// The layout's letters, `any`, or nothing for a tensor without strides.
    pub fn tag(&self) -> String {
        let letter = |first: u8, axis: usize| char::from(first + axis as u8);
        match self.format {
            Format::Any => "any".into(),
            Format::Undefined | Format::Sparse(_) => String::new(),
            Format::Blocked | Format::HostScalar => {
                let blocked = |axis| self.block_columns().0.contains(&axis);
                let outer = self.order().into_iter().map(|axis| letter(if blocked(axis) { b'A' } else { b'a' }, axis));
                let mut tag: String = outer.collect();
                tag.extend(self.blocks().iter().map(|&(axis, size)| format!("{size}{}", letter(b'a', axis))));
                tag
            }
        }
    }
}
