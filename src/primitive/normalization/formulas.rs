//! The arithmetic of normalisation. The variance is summed about the mean, in a sweep of its own, so nothing cancels.

use super::Flags;
use crate::jit::{Bits, Comparison, Operand, Vector};
use crate::kernel::epilogue::Epilogue;
use crate::kernel::reduce::{Fold, Formula, Lanes, Outline, Tile, Value};
use crate::memory::Float;

const SOURCE: usize = 0;

/// An empty row has statistics of zero.
fn count(tile: &Tile) -> f32 {
    tile.count().max(1) as f32
}

fn centered<'a>(lanes: &Lanes<'_, 'a>, source: usize, mean: Option<Value>) -> Vector<'a> {
    mean.into_iter().fold(lanes.load(source), |value, mean| value - lanes.get(mean))
}

/// A tensor's value for each row, if it is present and constant along the rows.
fn constant(tile: &Tile, tensor: usize) -> Option<Value> {
    (tile.has(tensor) && tile.is_constant(tensor)).then(|| tile.each_row(|row| [row.load(tensor)])[0])
}

fn varies(tile: &Tile, tensor: usize) -> bool {
    tile.has(tensor) && !tile.is_constant(tensor)
}

/// What normalises a row, times its scale if it has just one.
fn factor<'a>(row: &Lanes<'_, 'a>, tile: &Tile, scale: usize, deviation: impl Operand) -> Vector<'a> {
    let is_scaled = tile.has(scale) && tile.is_constant(scale);
    (if is_scaled { row.load(scale) } else { row.asm().vector(1.0) }) / deviation
}

#[derive(Clone, Hash)]
pub struct Forward {
    pub flags: Flags,
    pub epsilon: Float,
    pub epilogue: Epilogue,
    /// Whether to convert the source once, rather than in each sweep.
    pub stashes: bool,
}

impl Forward {
    pub const DESTINATION: usize = 1;
    const MEAN: usize = 2;
    const VARIANCE: usize = 3;
    const SCALE: usize = 4;
    const SHIFT: usize = 5;
    const ADDEND: usize = 6;
    const MASK: usize = 7;

    /// Divides a sum by the count, and stores it if the caller wants it.
    fn average(tile: &Tile, tensor: usize, [sum]: [Value; 1]) -> Value {
        tile.each_row(|row| {
            let average = row.vector(sum) / count(tile);
            row.store(tensor, average.copy());
            [average]
        })[0]
    }

    fn statistics(&self, tile: &Tile, source: usize) -> (Option<Value>, Value) {
        if self.flags.has(Flags::GIVEN_STATISTICS) {
            return (constant(tile, Self::MEAN), tile.each_row(|row| [row.load(Self::VARIANCE)])[0]);
        }
        let sum = || tile.fold([Fold::Sum], |lanes| lanes.fold(0, lanes.load_for(SOURCE, source)));
        let mean = (!self.flags.has(Flags::RMS)).then(|| Self::average(tile, Self::MEAN, sum()));
        let squares = tile.fold([Fold::Sum], |lanes| {
            lanes.add_square(
                0,
                if mean.is_some() { centered(lanes, source, mean) } else { lanes.load_for(SOURCE, source) },
            )
        });
        (mean, Self::average(tile, Self::VARIANCE, squares))
    }
}

impl Formula for Forward {
    fn outline(&self) -> Outline {
        let (folds, outputs): (usize, &[usize]) = match self.flags.has(Flags::GIVEN_STATISTICS) {
            true => (0, &[Self::DESTINATION, Self::MASK]),
            false => (
                2 - usize::from(self.flags.has(Flags::RMS)),
                &[Self::DESTINATION, Self::MEAN, Self::VARIANCE, Self::MASK],
            ),
        };
        let cost = 6 + 2 * folds + self.epilogue.cost();
        Outline { folds, sweeps: true, stashes: self.stashes, outputs, own_tensors: 8, cost }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        let source = tile.reread(SOURCE);
        let (mean, variance) = self.statistics(tile, source);
        let [factor] =
            tile.each_row(|row| [factor(row, tile, Self::SCALE, (row.vector(variance) + self.epsilon.0).sqrt())]);
        let shift = constant(tile, Self::SHIFT);
        tile.sweep(|lanes| {
            lanes.look_ahead();
            let mut result = centered(lanes, source, mean);
            let scale = varies(tile, Self::SCALE).then(|| lanes.load(Self::SCALE));
            let mut multiplier = lanes.get(factor);
            if let Some(scale) = &scale {
                (result, multiplier) = (result * multiplier, scale.source(lanes.asm()));
            }
            result = match shift {
                Some(shift) => result.mul_add(multiplier, lanes.get(shift)),
                None if tile.has(Self::SHIFT) => result.mul_add(multiplier, lanes.load(Self::SHIFT)),
                None => result * multiplier,
            };
            drop(scale);
            if tile.has(Self::ADDEND) {
                result = result + lanes.load(Self::ADDEND);
            }
            if tile.has(Self::MASK) {
                let passes = result.compare(Comparison::NotLessOrEqual, 0.0);
                lanes.store(Self::MASK, lanes.asm().vector(1.0).keep_where(&passes));
            }
            if self.flags.has(Flags::RELU | Flags::ADD_RELU) {
                result = result.at_least(0.0);
            }
            lanes.store(Self::DESTINATION, lanes.finish(&self.epilogue, result));
        });
    }
}

const INCOMING: usize = 1;
pub const DIFF_SCALE: usize = 2;
pub const DIFF_SHIFT: usize = 3;
pub const MEAN: usize = 4;
pub const VARIANCE: usize = 5;
const SCALE: usize = 6;
const MASK: usize = 7;
const OUTGOING: usize = 8;
const DIFF_ADDEND: usize = 9;

/// The source's gradient and, where a row is a channel, those of the scale and the shift.
#[derive(Clone, Hash)]
pub struct Backward {
    pub flags: Flags,
    pub epsilon: Float,
    /// Whether anything depends on sums over the rows.
    pub folds: bool,
}

impl Formula for Backward {
    fn outline(&self) -> Outline {
        let (folds, outputs) = (self.folds.into(), &[DIFF_SCALE, DIFF_SHIFT, OUTGOING, DIFF_ADDEND]);
        Outline { folds, sweeps: true, stashes: false, outputs, own_tensors: 10, cost: 14 }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        let mean = constant(tile, MEAN);
        let passed = |lanes: &Lanes<'_, 'a>| match lanes.load(INCOMING) {
            incoming if tile.has(MASK) => incoming.keep_where(&lanes.load(MASK).integer_greater(Bits(0))),
            incoming => incoming,
        };
        let scaled =
            |lanes: &Lanes<'_, 'a>, passed| if varies(tile, SCALE) { lanes.load(SCALE) * passed } else { passed };
        let spread = |row: &Lanes<'_, 'a>| row.load(VARIANCE) + self.epsilon.0;
        let corrections = self.folds.then(|| {
            let [sum, products] = tile.fold([Fold::Sum; 2], |lanes| {
                let gradient = scaled(lanes, passed(lanes));
                lanes.fold(0, &gradient);
                lanes.add_product(1, &gradient, centered(lanes, SOURCE, mean));
            });
            tile.each_row(|row| {
                row.store(DIFF_SHIFT, row.vector(sum));
                if tile.has(DIFF_SCALE) {
                    row.store(DIFF_SCALE, row.vector(products) / spread(row).sqrt());
                }
                [row.vector(sum) / count(tile), row.vector(products) / (spread(row) * count(tile))]
            })
        });
        let [factor] = tile.each_row(|row| [factor(row, tile, SCALE, spread(row).sqrt())]);
        tile.sweep(|lanes| {
            lanes.look_ahead();
            let passed = passed(lanes);
            if tile.has(DIFF_ADDEND) {
                lanes.store(DIFF_ADDEND, passed.copy());
            }
            let mut gradient = scaled(lanes, passed);
            if let Some([through_mean, through_variance]) =
                corrections.filter(|_| !self.flags.has(Flags::GIVEN_STATISTICS))
            {
                gradient = if self.flags.has(Flags::RMS) { gradient } else { gradient - lanes.get(through_mean) };
                gradient.subtract_product(&centered(lanes, SOURCE, mean), lanes.get(through_variance));
            }
            lanes.store(OUTGOING, gradient * lanes.get(factor));
        });
    }
}

/// The gradients of the scale and the shift, over rows that are channels. In place of the variance it reads the factor
/// that normalises.
#[derive(Clone, Hash)]
pub struct ParameterGradients;

impl Formula for ParameterGradients {
    fn outline(&self) -> Outline {
        Outline { folds: 1, outputs: &[DIFF_SCALE, DIFF_SHIFT], own_tensors: 4, cost: 6, ..Outline::default() }
    }

    fn emit<'a>(&self, tile: &Tile<'a>) {
        let [sum, products] = tile.fold([Fold::Sum; 2], |lanes| {
            let incoming = lanes.load(INCOMING);
            lanes.fold(0, &incoming);
            if tile.has(DIFF_SCALE) {
                let source = lanes.load(SOURCE);
                let centered = if tile.has(MEAN) { source - lanes.load(MEAN) } else { source };
                lanes.add_product(1, &incoming, centered * lanes.load(VARIANCE));
            }
        });
        tile.store(DIFF_SHIFT, sum);
        tile.store(DIFF_SCALE, products);
    }
}
