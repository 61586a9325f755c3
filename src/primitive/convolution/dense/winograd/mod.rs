//! Winograd's minimal filtering, for dense kernels of three taps along the height, the width or both.
//!
//! A tile of the image and the kernel are each evaluated, as polynomials, at a few points. One GEMM for each point
//! then multiplies them over the channels, and the products are interpolated into a tile of outputs.

mod forward;
mod gradient;
mod tiler;

pub use forward::Choice;
pub use gradient::Interpolation;
pub use tiler::Tiler;

use super::sweep::{HEIGHT, Pixel, Sweep, WIDTH};
use crate::kernel::transform::Matrix;
use crate::memory::Float;
use crate::primitive::convolution::Algorithm;
use crate::primitive::{Kind, Planner};

/// One axis: `outputs` results of a kernel of `taps` taps.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub outputs: usize,
    pub taps: usize,
}

/// Along the height and the width.
#[derive(Clone, Copy, Debug)]
pub struct Scheme(pub [Filter; 2]);

impl Filter {
    pub fn points(self) -> usize {
        self.outputs + self.taps - 1
    }

    /// All points but the last, which is infinity. Those of F(4,3) lose a quarter as much as 1 and 2 would.
    fn finite_points(self) -> &'static [f64] {
        match self.points() {
            1 => &[],
            4 => &[0.0, 1.0, -1.0],
            _ => &[0.0, 0.625, -0.625, 1.5, -1.5],
        }
    }

    /// The finite points other than one.
    fn others(self, point: usize) -> impl Iterator<Item = f64> {
        self.finite_points().iter().enumerate().filter(move |other| other.0 != point).map(|other| *other.1)
    }

    /// Evaluates a polynomial of `terms` terms at each point, divided by `divisor`.
    fn evaluation(self, terms: usize, divisor: impl Fn(usize, f64) -> f64) -> Matrix {
        let factor = |index: usize, term: usize| match self.finite_points().get(index) {
            Some(&point) => point.powi(term as i32) / divisor(index, point),
            None => f64::from(term + 1 == terms),
        };
        (0..self.points()).map(|index| (0..terms).map(|term| Float(factor(index, term) as f32)).collect()).collect()
    }

    /// From a tile of inputs to the points.
    pub fn of_inputs(self) -> Matrix {
        let row = |point: usize| {
            let mut terms = vec![0.0; self.points()];
            terms[0] = 1.0;
            for root in self.others(point) {
                terms.rotate_right(1);
                (1..terms.len()).for_each(|term| terms[term - 1] -= root * terms[term]);
            }
            terms.into_iter().map(|term| Float(term as f32)).collect()
        };
        (0..self.points()).map(row).collect()
    }

    /// From the taps to the points.
    pub fn of_weights(self) -> Matrix {
        self.evaluation(self.taps, |index, point| self.others(index).map(|other| point - other).product())
    }

    /// From a tile of outputs to the points.
    pub fn of_outputs(self) -> Matrix {
        self.evaluation(self.outputs, |_, _| 1.0)
    }
}

/// Reports that the method was chosen.
pub fn announce(planner: &mut Planner) {
    planner.implementation("winograd");
    planner.algorithm(if planner.is(Kind::Convolution) { "convolution_winograd" } else { "deconvolution_winograd" });
}

pub fn transposed(matrix: Matrix) -> Matrix {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

impl Scheme {
    /// The schemes that can make these sweeps, unless `algorithm` forbids it.
    pub fn candidates(algorithm: Algorithm, sweeps: &Pixel<Sweep>) -> impl Iterator<Item = Self> + use<> {
        let is_plain = |sweep: &Sweep| sweep.has_one_tap() && !sweep.meets_padding();
        let is_filtered =
            |sweep: &Sweep| sweep.stride * sweep.period == 1 && sweep.offsets.len() == 3 && sweep.halo() == 2;
        let filtered = [HEIGHT, WIDTH].map(|axis| is_filtered(&sweeps[axis]));
        let applies = algorithm != Algorithm::Direct
            && filtered.contains(&true)
            && sweeps.iter().enumerate().all(|(axis, sweep)| is_plain(sweep) || axis >= HEIGHT && is_filtered(sweep));
        let filters = move |axis: usize| {
            let (sizes, taps): (&[usize], _) = if filtered[axis] { (&[4, 2], 3) } else { (&[1], 1) };
            sizes.iter().filter(move |_| applies).map(move |&outputs| Filter { outputs, taps })
        };
        filters(0).flat_map(move |height| filters(1).map(move |width| Self([height, width])))
    }

    pub fn points(self) -> usize {
        self.0[0].points() * self.0[1].points()
    }

    /// `sweeps` with a position for each tile.
    pub fn tiled(self, sweeps: &Pixel<Sweep>) -> Pixel<Sweep> {
        let mut tiled = sweeps.clone();
        for (sweep, filter) in tiled[HEIGHT..].iter_mut().zip(self.0) {
            *sweep = sweep.tiled(filter.outputs);
        }
        tiled
    }

    pub fn tiles(self, sweeps: &Pixel<Sweep>) -> usize {
        let sizes = [1, 1, self.0[0].outputs, self.0[1].outputs];
        sweeps.iter().zip(sizes).map(|(sweep, size)| sweep.positions().div_ceil(size)).product()
    }

    /// Cycles to take one vector of channels of one tile to the points, or back.
    pub fn transform_cycles(self) -> f64 {
        20.0 + 3.0 * self.points() as f64
    }

    /// Rows and columns of the points, in a buffer that holds each point `stride` elements after the last.
    pub fn places(self, stride: usize) -> [Vec<usize>; 2] {
        let [height, width] = self.0.map(Filter::points);
        [evenly(height, width * stride), evenly(width, stride)]
    }
}

pub fn evenly(count: usize, step: usize) -> Vec<usize> {
    (0..count).map(|index| index * step).collect()
}
