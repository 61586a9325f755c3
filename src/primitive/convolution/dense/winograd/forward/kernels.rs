//! The kernels that transform a panel of weights, multiply it and interpolate its outputs.

use std::ops::Range;

use super::{Choice, F32, WinogradPlan};
use crate::error::Result;
use crate::jit::Kernel;
use crate::kernel::gemm::{Gemm, Product, RowRun, Stream, Tiles, Walk, unrolled};
use crate::kernel::transform::{Access, Transform};
use crate::memory::{DataType, Float, MemoryDesc};
use crate::primitive::convolution::dense::plan::Setup;
use crate::primitive::convolution::dense::program::{Invocation, channel_offset};
use crate::primitive::convolution::dense::sweep::{HEIGHT, Pixel, WIDTH, combinations, dot};
use crate::primitive::convolution::dense::weights;
use crate::primitive::convolution::dense::winograd::{evenly, transposed};
use crate::primitive::convolution::weights_axis;

/// Along an axis, up to so many, a saving on the last one repays more kernels.
const FEW_TILES: usize = 6;

/// The kernels for a number of like vectors in a panel.
pub struct Strip {
    pub first_column: usize,
    pub vectors: usize,
    /// For each row of points, which is multiplied before the next is made so that it is still in the cache.
    pub weights: Vec<Kernel>,
    /// By whether the tile is cut short in height, and in width.
    pub outputs: [[Option<Kernel>; 2]; 2],
}

/// The kernels for a panel of one width.
pub struct Panel {
    pub strips: Vec<Strip>,
    /// For each class of block; by whether the point is infinity along the height, and along the width.
    pub products: Vec<[[Vec<Invocation>; 2]; 2]>,
}

impl WinogradPlan {
    /// Outputs that the last tile along the height, and along the width, has if it is cut short.
    fn remainders(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.setup.sweeps[HEIGHT + axis].outputs % self.choice.scheme.0[axis].outputs)
    }

    /// Orders what goes with the rows, the columns and the vectors of a block as the loops that write it.
    pub fn in_output_order(&self, mut loops: [usize; 3]) -> [usize; 3] {
        // Stepping along the channels, the processor would fetch on into those of another thread.
        loops.rotate_right(usize::from(self.grid.bands > 1));
        loops
    }

    /// Orders what goes with the input channels and with the vectors of a panel so that the weights are read in order.
    pub fn in_weights_order(&self, inputs: usize, vectors: usize, neither: usize) -> [usize; 3] {
        let has_narrow_panels = (2..=self.isa.lanes()).contains(&self.setup.job.weights.desc.block(weights_axis::OUT));
        if has_narrow_panels { [neither, vectors, inputs] } else { [neither, inputs, vectors] }
    }

    /// `factors` make one row of points from the rows of the kernel.
    fn weights_kernel(&self, lanes: usize, factors: &[Float]) -> Result<Kernel> {
        let (Choice { scheme, columns, .. }, weights) = (self.choice, &self.setup.job.weights.desc);
        let taps = |axis: usize| {
            let taps = self.setup.sweeps[axis].phases[0].iter();
            taps.map(move |tap| weights.offset_along(weights_axis::IN + axis, tap.index))
        };
        let (factors, rows) = factors.iter().zip(taps(HEIGHT)).filter(|(factor, _)| factor.0 != 0.0).unzip();
        let steps = [(weights_axis::IN, 1), (weights_axis::OUT, self.isa.lanes())]
            .map(|(axis, by)| weights.offset_along(axis, by));
        let access = |data_type, places, [input, vector]: [usize; 2]| Access {
            data_type,
            places,
            lanes: evenly(lanes, 1),
            steps: self.in_weights_order(input, vector, 0),
        };
        let tensors = vec![
            access(DataType::F32, scheme.places(self.point_bytes / F32), [columns, self.isa.lanes()]),
            access(weights.data_type(), [rows, taps(WIDTH).collect()], steps),
        ];
        let matrices = [vec![factors], scheme.0[1].of_weights()];
        Kernel::new(self.isa, &Transform::new(matrices, tensors))
    }

    /// `size` is that of the part of the tile that lies inside the image.
    fn output_kernel(&self, lanes: usize, size: [usize; 2]) -> Result<Kernel> {
        let (Setup { job, strides, .. }, scheme, products) = (&self.setup, self.choice.scheme, &self.views[2]);
        let access = |(stream, strides): (&MemoryDesc, &Pixel<usize>)| Access {
            data_type: stream.data_type(),
            places: [0, 1].map(|axis| evenly(size[axis], strides[HEIGHT + axis])),
            lanes: (0..lanes).map(|lane| channel_offset(stream, lane)).collect(),
            steps: [
                strides[HEIGHT] * scheme.0[0].outputs,
                strides[WIDTH] * scheme.0[1].outputs,
                channel_offset(stream, self.isa.lanes()),
            ],
        };
        let mut tensors: Vec<Access> =
            job.streams().map(|stream| &stream.desc).zip(&strides[1..]).map(access).collect();
        let steps = [products.pitch[HEIGHT] / F32, products.pitch[WIDTH] / F32, self.isa.lanes()];
        let places = scheme.places(products.point / F32);
        tensors.insert(1, Access { data_type: DataType::F32, places, lanes: evenly(lanes, 1), steps });
        tensors.iter_mut().for_each(|tensor| tensor.steps = self.in_output_order(tensor.steps));
        let matrices = [0, 1].map(|axis| transposed(scheme.0[axis].of_outputs())[..size[axis]].to_vec());
        Kernel::new(self.isa, &Transform { matrices, epilogue: job.fusion.epilogue.clone(), tensors })
    }

    fn strip(&self, first_column: usize, vectors: usize, lanes: usize) -> Result<Strip> {
        let sizes = [self.choice.scheme.0.map(|filter| filter.outputs), self.remainders()];
        let output = |height: usize, width: usize| {
            let size = [sizes[height][0], sizes[width][1]];
            (!size.contains(&0)).then(|| self.output_kernel(lanes, size)).transpose()
        };
        let outputs = [[output(0, 0)?, output(0, 1)?], [output(1, 0)?, output(1, 1)?]];
        let weights =
            self.choice.scheme.0[0].of_weights().into_iter().map(|factors| self.weights_kernel(lanes, &factors));
        Ok(Strip { first_column, vectors, weights: weights.collect::<Result<_>>()?, outputs })
    }

    /// The point at infinity adds only to a tile's last output, so a tile that is cut short does without it.
    fn products(&self, block: Pixel<&Range<usize>>, columns: usize, is_infinite: [bool; 2]) -> Result<Vec<Invocation>> {
        let ([_, image, products], inputs) = (&self.views, self.setup.job.channels().0);
        let mut tiles = block.map(|range| (0..range.len()).collect::<Vec<_>>());
        for axis in [HEIGHT, WIDTH].into_iter().filter(|axis| is_infinite[axis - HEIGHT]) {
            let (count, is_short) = (self.sweeps[axis].positions(), self.remainders()[axis - HEIGHT] > 0);
            tiles[axis].pop_if(|_| is_short && block[axis].end == count && count <= FEW_TILES);
        }
        let row = |tile: Pixel<&usize>| {
            let tile = tile.map(|&index| index);
            [dot(tile, image.pitch) as isize, (dot(tile, products.pitch) / F32) as isize]
        };
        let (vectors, steps) = (columns.div_ceil(self.isa.lanes()), unrolled(inputs));
        let runs = RowRun::join(combinations(&tiles).map(row), ());
        let tables = Tiles::cover(&runs, Product::Float.most_rows(self.isa, vectors), |(), ()| (), |()| Vec::new())?;
        let columns = columns.next_multiple_of(weights::lanes_for(self.isa, columns));
        let stream = Stream { data_type: DataType::F32, row_map: Some(1), columns: evenly(columns, 1) };
        let gemm = Gemm {
            columns,
            block: steps,
            left: Walk::even(F32, steps),
            right: Walk::even(self.choice.columns * F32, steps),
            right_type: DataType::F32,
            right_vectors: evenly(vectors, self.isa.lanes() * F32),
            right_is_padded: true,
            has_tail: !inputs.is_multiple_of(steps),
            streams: vec![stream],
            ..Gemm::default()
        };
        Invocation::all(self.isa, gemm, tables)
    }

    pub fn panel(&self, columns: usize) -> Result<Panel> {
        let (lanes, examples) = (self.isa.lanes(), self.grid.blocks.map(|blocks| blocks.examples()));
        let strips = [(0, columns / lanes, lanes), (columns / lanes * lanes, 1, columns % lanes)];
        let strips = strips.into_iter().filter(|strip| strip.1 * strip.2 > 0);
        let products = |block| {
            let of = |height, width| self.products(block, columns, [height, width]);
            Ok([[of(false, false)?, of(false, true)?], [of(true, false)?, of(true, true)?]])
        };
        Ok(Panel {
            strips: strips.map(|(first, vectors, lanes)| self.strip(first, vectors, lanes)).collect::<Result<_>>()?,
            products: combinations(&examples).map(products).collect::<Result<_>>()?,
        })
    }
}
