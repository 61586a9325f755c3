//! Samples of an image whose channels are adjacent, at places that only the execution knows.

use std::mem::offset_of;

use crate::jit::{Address, Asm, Generator, Relation, Scalar, Vector, WORD};
use crate::memory::DataType;

/// Vectors of channels in one turn of the loop over a point.
const VECTORS: usize = 8;

/// A weighted sum of four pixels, each so many bytes into the image.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Point {
    /// The first is [`Point::NOWHERE`]'s for a sample of zero.
    pub pixels: [usize; 4],
    pub weights: [f32; 4],
}

/// Pixels of an image; the maximum of none is zero.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Rectangle {
    /// Bytes into the image.
    pub first: usize,
    /// Zero if it is empty.
    pub rows: usize,
    pub columns: usize,
}

/// The two pixels around a place on one axis, as bytes into the image, and their weights.
pub type Neighbours = [(usize, f32); 2];

impl Point {
    pub const NOWHERE: Self = Self { pixels: [usize::MAX; 4], weights: [0.0; 4] };

    #[inline]
    pub fn between(rows: Neighbours, columns: Neighbours) -> Self {
        let ([upper, lower], [left, right]) = (rows, columns);
        Self {
            pixels: [upper.0 + left.0, upper.0 + right.0, lower.0 + left.0, lower.0 + right.0],
            weights: [upper.1 * left.1, upper.1 * right.1, lower.1 * left.1, lower.1 * right.1],
        }
    }
}

/// The arguments are the image, the output, the samples, and how many there are, at least one.
#[derive(Clone, Debug, Hash)]
pub struct Sampler {
    /// Adjacent floats that are sampled alike.
    pub channels: usize,
    /// Bytes from one sample's output to the next one's.
    pub output_pitch: usize,
    /// For [`Rectangle`]s, whose maximum ignores NaN: bytes from row to row and from pixel to pixel. Otherwise the
    /// samples are [`Point`]s.
    pub image_pitches: Option<[usize; 2]>,
    /// The output is whole, aligned vectors, and is written past the caches.
    pub streams: bool,
}

impl Sampler {
    fn write(&self, value: Vector, address: Address, lanes: usize) {
        if self.streams { value.stream(address) } else { value.store(DataType::F32, address, lanes) }
    }

    /// Calls `body` with the byte offset and lanes of each vector of some channels, while the pointers pass over all.
    fn stretches(&self, asm: &Asm, pointers: &[&Scalar], body: impl Fn(&[(usize, usize)])) {
        // The loops over a rectangle are short and hard to predict, so they take all that the registers hold.
        let longest = asm.lanes() * if self.image_pitches.is_some() { asm.isa().registers() / 2 } else { VECTORS };
        let stretch = |length: usize| {
            let vectors = (0..length).step_by(asm.lanes()).map(|first| (4 * first, asm.lanes().min(length - first)));
            body(&vectors.collect::<Vec<_>>());
        };
        asm.repeat((self.channels - 1) / longest, || {
            stretch(longest);
            pointers.iter().for_each(|&pointer| asm.advance(pointer, 4 * longest));
        });
        stretch((self.channels - 1) % longest + 1);
    }

    fn point(&self, asm: &Asm, image: &Scalar, to: &Scalar, point: &Scalar) {
        let pixels = [0, 1, 2, 3].map(|corner| asm.scalar(point.at(offset_of!(Point, pixels) + WORD * corner)));
        let weights =
            [0, 1, 2, 3].map(|corner| asm.broadcast(DataType::F32, point.at(offset_of!(Point, weights) + 4 * corner)));
        self.stretches(asm, &[image, to], |vectors| {
            for &(offset, lanes) in vectors {
                let load = |corner: usize| asm.load(DataType::F32, image.indexed(&pixels[corner], 1) + offset, lanes);
                let sum = load(0) * &weights[0];
                (1..4).for_each(|corner| sum.add_product(&load(corner), &weights[corner]));
                self.write(sum, to.at(offset), lanes);
            }
        });
    }

    fn maximum(&self, asm: &Asm, [image, to, rectangle]: [&Scalar; 3], [row_pitch, pixel_pitch]: [usize; 2]) {
        asm.advance(image, rectangle.at(offset_of!(Rectangle, first)));
        self.stretches(asm, &[image, to], |vectors| {
            let maxima: Vec<Vector> = vectors.iter().map(|_| asm.vector(f32::NEG_INFINITY)).collect();
            let row = asm.scalar(image);
            asm.count_down(&asm.scalar(rectangle.at(offset_of!(Rectangle, rows))), || {
                let pixel = asm.scalar(&row);
                asm.count_down(&asm.scalar(rectangle.at(offset_of!(Rectangle, columns))), || {
                    for (maximum, &(offset, lanes)) in maxima.iter().zip(vectors) {
                        maximum.raise_unless_nan(asm.load(DataType::F32, pixel.at(offset), lanes));
                    }
                    asm.advance(&pixel, pixel_pitch);
                });
                asm.advance(&row, row_pitch);
            });
            for (maximum, &(offset, lanes)) in maxima.into_iter().zip(vectors) {
                self.write(maximum, to.at(offset), lanes);
            }
        });
    }
}

impl Generator for Sampler {
    fn emit(&self, asm: &Asm) {
        let [output, sample, count] = [1, 2, 3].map(|index| asm.scalar(asm.argument(index)));
        // A sample of zero has `nothing` in its word at `marker`.
        let (marker, nothing, sample_bytes) = match self.image_pitches {
            Some(_) => (offset_of!(Rectangle, rows), 0, size_of::<Rectangle>()),
            None => (offset_of!(Point, pixels), Point::NOWHERE.pixels[0], size_of::<Point>()),
        };
        asm.count_down(&count, || {
            let (image, to, end) = (asm.scalar(asm.argument(0)), asm.scalar(&output), asm.label());
            asm.when(sample.at(marker), Relation::NotEqual, nothing, || {
                match self.image_pitches {
                    Some(pitches) => self.maximum(asm, [&image, &to, &sample], pitches),
                    None => self.point(asm, &image, &to, &sample),
                }
                asm.jump(end);
            });
            self.stretches(asm, &[&to], |vectors| {
                vectors.iter().for_each(|&(offset, lanes)| self.write(asm.zero(), to.at(offset), lanes));
            });
            asm.bind(end);
            asm.advance(&output, self.output_pitch);
            asm.advance(&sample, sample_bytes);
        });
        if self.streams {
            asm.fence();
        }
    }
}
