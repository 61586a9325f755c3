//! Shares the blocks of an image and the tiles of output channels between threads.

use std::ops::Range;

use super::sweep::{Blocks, Pixel, Sweep, digits};
use crate::runtime::share;

/// Work is numbered by band of channel tiles, then by block of the image, then by tile within the band.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub blocks: Pixel<Blocks>,
    pub slabs: usize,
    /// Channel tiles in a slab.
    pub tiles: usize,
    pub bands: usize,
    /// The output channels in a group, and in each of its tiles but the last.
    channels: [usize; 2],
    /// Where each part's work starts, and then the end.
    cuts: Vec<usize>,
}

/// Some channel tiles of one block of one slab.
pub struct Piece {
    pub slab: usize,
    pub block: Pixel<usize>,
    pub tiles: Range<usize>,
}

impl Grid {
    /// The number of bands that costs least, among those that leave each as many of the `parts`.
    pub fn best_bands(parts: usize, tiles: usize, cost: impl Fn(usize) -> f64) -> usize {
        let counts = (1..=parts.min(tiles)).filter(|&bands| parts.is_multiple_of(bands));
        counts.min_by(|&left, &right| cost(left).total_cmp(&cost(right))).unwrap_or(1)
    }

    /// The best of some ever smaller block sizes, and its time as a multiple of an even share. `overhead` is what a
    /// grid adds to that, given how many larger sizes were tried, and does not fall.
    pub fn balanced(
        sweeps: &Pixel<Sweep>,
        sizes: impl Iterator<Item = Pixel<usize>>,
        [slabs, tiles, bands]: [usize; 3],
        channels: [usize; 2],
        parts: usize,
        overhead: impl Fn(&Self, f64) -> f64,
    ) -> (Self, f64) {
        const MOST_TRIES: f64 = 6.0;
        let (mut least, mut best, mut tries) = (f64::INFINITY, Self::default(), 0.0);
        for sizes in sizes {
            let blocks = std::array::from_fn(|axis| Blocks::new(&sweeps[axis], sizes[axis]));
            let mut grid = Self { blocks, slabs, tiles, bands, channels, cuts: Vec::new() };
            let extra = overhead(&grid, tries);
            let time = grid.cut(parts) * parts as f64 + extra;
            tries += f64::from(grid.blocks() * tiles >= parts);
            if time < least {
                (least, best) = (time, grid);
            }
            if least <= 1.005 + extra || tries > MOST_TRIES {
                break;
            }
        }
        (best, least)
    }

    pub fn sizes(&self) -> Pixel<usize> {
        self.blocks.map(|blocks| blocks.size)
    }

    pub fn parts(&self) -> usize {
        self.cuts.len() - 1
    }

    /// In all slabs.
    pub fn blocks(&self) -> usize {
        self.counts().iter().product()
    }

    pub fn pieces(&self, part: usize) -> impl Iterator<Item = Piece> {
        let (mut unit, end) = (self.cuts[part], self.cuts[part + 1]);
        std::iter::from_fn(move || {
            let piece = (unit < end).then(|| self.piece(unit, end).0)?;
            unit += piece.tiles.len();
            Some(piece)
        })
    }

    fn counts(&self) -> [usize; 5] {
        let [batch, depth, height, width] = self.blocks.map(|blocks| blocks.count);
        [batch, self.slabs, depth, height, width]
    }

    /// The piece that starts at `unit`, and ends with its block or at `end`; and its band.
    fn piece(&self, unit: usize, end: usize) -> (Piece, Range<usize>) {
        let blocks = self.blocks();
        let mut bands = (0..self.bands).map(|band| share(self.tiles, self.bands, band));
        let band = bands.find(|band| unit < band.end * blocks).unwrap_or(0..self.tiles);
        let within = unit - band.start * blocks;
        let [batch, slab, depth, height, width] = digits(within / band.len(), self.counts());
        let first = band.start + within % band.len();
        (Piece { slab, block: [batch, depth, height, width], tiles: first..band.end.min(first + end - unit) }, band)
    }

    /// The share of all work that comes before `unit`, as blocks and tiles differ in size.
    fn share_before(&self, unit: usize) -> f64 {
        if unit == self.blocks() * self.tiles {
            return 1.0;
        }
        let (Piece { slab, block, tiles }, band) = self.piece(unit, unit);
        let pixel = |axis: usize| (self.blocks[axis].range(block[axis]), self.blocks[axis].positions);
        let ([group, width], in_group) = (self.channels, self.channels[0].div_ceil(self.channels[1]));
        let before = |tile: usize| tile / in_group * group + tile % in_group * width;
        let band = before(band.start)..before(band.end);
        let in_band = (before(tiles.start) - band.start) as f64 / band.len() as f64;
        let levels = [pixel(3), pixel(2), pixel(1), (slab..slab + 1, self.slabs), pixel(0), (band, before(self.tiles))];
        levels
            .iter()
            .fold(in_band, |inner, (range, all)| (range.start as f64 + inner * range.len() as f64) / *all as f64)
    }

    /// Cuts the work into `parts` shares, and returns the longest.
    fn cut(&mut self, parts: usize) -> f64 {
        let units = self.blocks() * self.tiles;
        let cut = |part: usize| {
            let (wanted, mut low, mut high) = (part as f64 / parts as f64, 0, units);
            while high - low > 1 {
                let middle = low.midpoint(high);
                *(if self.share_before(middle) < wanted { &mut low } else { &mut high }) = middle;
            }
            if wanted - self.share_before(low) < self.share_before(high) - wanted { low } else { high }
        };
        self.cuts = [0].into_iter().chain((1..parts).map(cut)).chain([units]).collect();
        self.cuts
            .array_windows()
            .map(|&[start, end]| self.share_before(end) - self.share_before(start))
            .fold(0.0, f64::max)
    }
}
