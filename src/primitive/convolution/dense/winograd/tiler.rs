//! Takes a staged block of tiles to the points.

use std::ops::Range;

use super::{Scheme, evenly};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::transform::{Access, Matrix, Transform};
use crate::memory::DataType;
use crate::primitive::convolution::dense::staging::View;
use crate::primitive::convolution::dense::sweep::{HEIGHT, Pixel, Sweep, WIDTH, dot};
use crate::runtime::Isa;

pub struct Tiler {
    kernel: Kernel,
    vectors: usize,
    /// Bytes from tile to tile, in the result and in the staged block.
    steps: [Pixel<usize>; 2],
}

impl Tiler {
    /// `sweeps` step from tile to tile through `staged`, whose last vector may be read whole. `points` comes from
    /// [`View::by_point`].
    pub fn new(
        isa: Isa,
        (scheme, matrices): (Scheme, [Matrix; 2]),
        sweeps: &Pixel<Sweep>,
        [points, staged]: [&View; 2],
        channels: usize,
    ) -> Result<Self> {
        let (lanes, size) = (isa.lanes(), size_of::<f32>());
        let steps = [points.pitch, staged.position_steps(sweeps)];
        let access = |view: &View, steps: Pixel<usize>, places| Access {
            data_type: DataType::F32,
            places,
            lanes: evenly(lanes, 1),
            steps: [steps[HEIGHT] / size, steps[WIDTH] / size, view.offset(lanes) / size],
        };
        let inputs = |axis: usize| sweeps[axis].offsets.iter().map(|&at| staged.tap(sweeps, axis, at) / size).collect();
        let tensors = vec![
            access(points, steps[0], scheme.places(points.point / size)),
            access(staged, steps[1], [HEIGHT, WIDTH].map(inputs)),
        ];
        let kernel = Kernel::new(isa, &Transform::new(matrices, tensors))?;
        Ok(Self { kernel, vectors: channels.div_ceil(lanes), steps })
    }

    /// # Safety
    /// `pointers` are the result, which has room for its view, and the staged `block`.
    pub unsafe fn run(&self, block: &Pixel<Range<usize>>, pointers: [*mut u8; 2]) {
        for image in images(block) {
            let tensors = [0, 1].map(|side| pointers[side].wrapping_add(dot(image, self.steps[side])));
            // SAFETY: the caller's contract.
            unsafe { Transform::run(&self.kernel, [block[HEIGHT].len(), block[WIDTH].len(), self.vectors], tensors) };
        }
    }
}

/// The first position of each flat image in a block, counted from the block's.
pub fn images(block: &Pixel<Range<usize>>) -> impl Iterator<Item = Pixel<usize>> {
    (0..block[0].len()).flat_map(|batch| (0..block[1].len()).map(move |depth| [batch, depth, 0, 0]))
}
