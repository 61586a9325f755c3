//! Tables that tell the GEMM kernel where the rows of its tiles are.

use std::iter::repeat_n;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::MAX_ROWS;
use crate::error::Result;
use crate::runtime::heap;

/// Where a row is: first in `left`, in bytes, and then for each row map of the streams, in elements.
pub type Offsets = SmallVec<isize, 3>;

/// Bytes to add to each input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Tap {
    pub left: isize,
    pub right: isize,
}

/// Evenly spaced rows that need the same taps, which `T` names.
#[derive(Clone, Debug)]
pub struct RowRun<T> {
    pub count: usize,
    pub first: Offsets,
    pub step: Offsets,
    pub taps: T,
}

impl<T: Clone> RowRun<T> {
    /// The fewest runs that hold `rows` in order.
    pub fn join<R: AsRef<[isize]>>(rows: impl IntoIterator<Item = R>, taps: T) -> SmallVec<Self, 1> {
        let mut runs = SmallVec::<Self, 1>::new();
        for row in rows {
            let row = row.as_ref();
            if let Some(run) = runs.last_mut() {
                let distances = row.iter().zip(&run.first).map(|(offset, first)| offset - first);
                if run.count == 1 {
                    run.step = distances.clone().collect();
                }
                if distances.eq(run.step.iter().map(|step| step * run.count as isize)) {
                    run.count += 1;
                    continue;
                }
            }
            runs.push(Self { count: 1, first: row.into(), step: repeat_n(0, row.len()).collect(), taps: taps.clone() });
        }
        runs
    }
}

/// The words of a record: how many tiles it stands for, the bytes in `taps` where their list starts and ends, and for
/// each of the [`Offsets`] the step from tile to tile and then the first tile's rows.
pub(super) mod record {
    pub const REPEATS: usize = 0;
    pub const TAPS_START: usize = 1;
    pub const TAPS_END: usize = 2;

    pub const fn step(rows: usize, map: usize) -> usize {
        3 + map * (rows + 1)
    }

    pub const fn row(rows: usize, map: usize, row: usize) -> usize {
        step(rows, map) + 1 + row
    }
}

/// Tiles of one height.
#[derive(Clone, Debug, Default)]
pub struct Tiles {
    pub rows: usize,
    /// At least one.
    pub count: usize,
    pub(super) records: Vec<isize>,
    pub(super) taps: Vec<Tap>,
    /// For each tap, and of the same size: a bit for each row of its tile that does not need it.
    pub(super) absences: Vec<u128>,
}

impl Tiles {
    /// Rows in a straight line, for a kernel without taps. See [`Self::cover`].
    pub fn line(count: usize, step: &[isize], most_rows: usize) -> ArrayVec<Self, 2> {
        let run = RowRun { count, first: repeat_n(0, step.len()).collect(), step: step.into(), taps: () };
        Self::cover(&[run], most_rows, |(), ()| (), |()| Vec::new())
            .expect("a line's table is too small to ask for room")
    }

    /// The (rows, tiles) that cover `count` rows as evenly as they can; the first may have no tiles.
    pub fn heights(count: usize, most_rows: usize) -> [(usize, usize); 2] {
        let tiles = count.div_ceil(most_rows).max(1);
        [(count / tiles + 1, count % tiles), (count / tiles, if count == 0 { 0 } else { tiles - count % tiles })]
    }

    /// Covers `runs`, in order, with the fewest tiles of at most `most_rows` rows, which differ by a row at most.
    ///
    /// A tile across several runs takes the `union` of their taps, so a tap that a row does not need must read zeros:
    /// there, or at [`super::Call::zeros`].
    pub fn cover<T: Clone + PartialEq>(
        runs: &[RowRun<T>],
        most_rows: usize,
        union: impl Fn(&T, &T) -> T,
        list: impl Fn(&T) -> Vec<Tap>,
    ) -> Result<ArrayVec<Self, 2>> {
        let heights = Self::heights(runs.iter().map(|run| run.count).sum(), most_rows);
        let (mut run, mut used) = (0, 0);
        let table = |(rows, count): (usize, usize)| {
            let (mut tiles, mut remaining) = (Self { rows, count, ..Self::default() }, count);
            let mut lists: Vec<(ArrayVec<&T, MAX_ROWS>, [isize; 2])> = Vec::new();
            while remaining > 0 {
                let mut members = ArrayVec::<(&RowRun<T>, isize), MAX_ROWS>::new();
                while members.len() < rows {
                    if used == runs[run].count {
                        (run, used) = (run + 1, 0);
                        continue;
                    }
                    members.push((&runs[run], used as isize));
                    used += 1;
                }
                let lead = members[0].0;
                let more =
                    if std::ptr::eq(lead, &runs[run]) { ((lead.count - used) / rows).min(remaining - 1) } else { 0 };
                (used, remaining) = (used + more * rows, remaining - 1 - more);

                let taps: ArrayVec<&T, MAX_ROWS> = members.iter().map(|(run, _)| &run.taps).collect();
                heap::grow(&mut lists, 1)?;
                let bounds = match lists.iter().find(|known| known.0 == taps) {
                    Some(known) => known.1,
                    None => {
                        let bounds = tiles.add_taps(&taps, &union, &list)?;
                        lists.push_mut((taps, bounds)).1
                    }
                };
                heap::grow(&mut tiles.records, record::step(rows, lead.first.len()))?;
                tiles.records.extend([1 + more as isize, bounds[0], bounds[1]]);
                for map in 0..lead.first.len() {
                    tiles.records.push(lead.step[map].wrapping_mul(rows as isize));
                    tiles.records.extend(members.iter().map(|(run, index)| run.first[map] + index * run.step[map]));
                }
            }
            Ok(tiles)
        };
        heights.into_iter().filter(|&(_, count)| count > 0).map(table).collect()
    }

    /// Adds the taps of a tile whose rows each need their own, and gives the bytes at which they start and end.
    fn add_taps<T: Clone + PartialEq>(
        &mut self,
        rows: &[&T],
        union: impl Fn(&T, &T) -> T,
        list: impl Fn(&T) -> Vec<Tap>,
    ) -> Result<[isize; 2]> {
        let all = rows.iter().fold(rows[0].clone(), |all, row| union(&all, row));
        let (start, mut first) = (self.taps.len(), 0);
        let taps = list(&all);
        heap::grow(&mut self.taps, taps.len())?;
        heap::grow(&mut self.absences, taps.len())?;
        self.taps.extend(taps);
        self.absences.resize(self.taps.len(), 0);
        for alike in rows.chunk_by(|left, right| left == right) {
            if *alike[0] != all {
                // A row's own taps come in the same order.
                let mut own = list(alike[0]).into_iter().peekable();
                for (tap, absent) in self.taps[start..].iter().zip(&mut self.absences[start..]) {
                    *absent |= if own.next_if_eq(tap).is_some() { 0 } else { ((1 << alike.len()) - 1) << first };
                }
            }
            first += alike.len();
        }
        Ok([start, self.taps.len()].map(|taps| (taps * size_of::<Tap>()) as isize))
    }
}
