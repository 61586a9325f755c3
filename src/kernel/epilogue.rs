//! What happens to a result between its register and memory: scales, bias, post-ops and zero points.
//!
//! An epilogue names its operands by number. Where they are in memory is the business of each generator, which hands
//! [`Epilogue::apply`] a way to load them.

use crate::jit::{Asm, Comparison, Vector, is_costly};
use crate::memory::{BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, Float};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Eltwise(Eltwise),
    /// Replaces the value by the function's slope there.
    Derivative(Eltwise),
    /// `value ^ -0.75`, of a value known to be positive.
    InverseThreeQuarterPower,
    /// Makes every step read `operand` multiplied by the operand `scale`.
    ScaleOperand {
        operand: usize,
        scale: usize,
    },
    /// `value = algorithm(value, operand)`.
    Binary(BinaryAlgorithm, usize),
    /// Divides by a scale: through its reciprocal, if many values share it.
    Unscale(usize),
    /// `value` where `condition` is not zero, `other` elsewhere.
    Select {
        other: usize,
        condition: usize,
    },
    /// `value` where the operand is not zero, and zero elsewhere.
    Keep(usize),
    /// Rounds to a type by the random bits of an s16 operand.
    Dither {
        noise: usize,
        to: DataType,
    },
    /// Multiplies negative values by the operand.
    Prelu(usize),
    /// `value += scale * (operand - zero_point)`.
    Sum {
        operand: usize,
        scale: Float,
        zero_point: i32,
    },
}

/// Steps in f32, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epilogue(pub Vec<Step>);

impl Step {
    /// Vector instructions, roughly.
    fn cost(&self) -> usize {
        use EltwiseAlgorithm::*;
        match self {
            Self::Derivative(function) if function.algorithm == Relu => 3,
            Self::Derivative(_) => 30,
            Self::Eltwise(function) => match function.algorithm {
                Abs | Clip | ClipV2 | Floor | Linear | Not | Relu | Round | Square => 1,
                HardSigmoid | HardSwish | PositiveSqrt | Sqrt => 4,
                _ => 20,
            },
            Self::Binary(BinaryAlgorithm::Divide, _) | Self::Unscale(_) => 6,
            Self::Binary(..) | Self::ScaleOperand { .. } | Self::Sum { .. } => 1,
            Self::Select { .. } | Self::Keep(_) | Self::Prelu(_) => 3,
            Self::Dither { .. } | Self::InverseThreeQuarterPower => 20,
        }
    }

    fn apply<'a>(&self, value: Vector<'a>, load: &dyn Fn(usize) -> Vector<'a>) -> Vector<'a> {
        match *self {
            Self::Eltwise(function) => value.eltwise(&function),
            Self::Derivative(function) => value.derivative(&function),
            Self::InverseThreeQuarterPower => value.inverse_three_quarter_power(),
            Self::ScaleOperand { .. } => value,
            Self::Binary(algorithm, operand) => value.binary(algorithm, load(operand)),
            Self::Unscale(operand) => value / load(operand),
            Self::Select { other, condition } => {
                let is_false = load(condition).compare(Comparison::Equal, 0.0);
                value.replace_where(&is_false, load(other))
            }
            Self::Keep(mask) => value.keep_where(&load(mask).compare(Comparison::NotEqual, 0.0)),
            Self::Dither { noise, to } => value.dithered(load(noise).into_integer(), to),
            Self::Prelu(slope) => value.prelu(load(slope)),
            Self::Sum { operand, scale, zero_point } => {
                let previous = if zero_point == 0 { load(operand) } else { load(operand) - zero_point as f32 };
                if scale.0 == 1.0 { value + previous } else { previous.mul_add(scale.0, value) }
            }
        }
    }
}

impl Epilogue {
    /// Spare vector registers that are enough for an epilogue that [`Epilogue::is_light`].
    pub const LIGHT_REGISTERS: usize = 3;
    /// Spare vector registers that are enough for any epilogue, with any conversion.
    pub const MOST_REGISTERS: usize = 8;

    pub fn is_light(&self) -> bool {
        self.0.iter().all(|step| step.cost() < 20)
    }

    /// Whether it [`Self::is_light`], and so are the loads and stores of these types.
    pub fn is_light_with(&self, asm: &Asm, types: impl IntoIterator<Item = DataType>) -> bool {
        self.is_light() && !types.into_iter().any(|data_type| is_costly(asm.isa(), data_type))
    }

    /// Vector instructions for each vector of results, roughly.
    pub fn cost(&self) -> usize {
        self.0.iter().map(Step::cost).sum()
    }

    /// The steps from `first` on, without a last one that saturating to `output` makes needless.
    pub fn rest(&self, first: usize, output: DataType) -> Self {
        let rectifies = self.0.last() == Some(&Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Relu, 0.0, 0.0)));
        Self(self.0[first..self.0.len() - usize::from(rectifies && output == DataType::U8)].to_vec())
    }

    /// Emits the steps. `load` gives an operand's values for the same lanes as `value`.
    pub fn apply<'a>(&self, value: Vector<'a>, load: &dyn Fn(usize) -> Vector<'a>) -> Vector<'a> {
        self.0.iter().fold(value, |value, step| step.apply(value, &|operand| self.scaled(operand, load)))
    }

    /// Emits each step for all `values` in turn. An operand that `is_shared` by them is loaded once, and the result
    /// does not depend on how many they are. `load` takes an operand and the number of a value.
    pub fn apply_together<'a>(
        &self,
        mut values: Vec<Vector<'a>>,
        is_shared: &dyn Fn(usize) -> bool,
        load: &dyn Fn(usize, usize) -> Vector<'a>,
    ) -> Vec<Vector<'a>> {
        use BinaryAlgorithm::{Add, Multiply};
        let load = |operand: usize, index: usize| self.scaled(operand, &|operand| load(operand, index));
        let mut steps = &self.0[..];
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            let each = values.into_iter();
            values = match (*step, rest) {
                (Step::Binary(Multiply, scale), &[Step::Binary(Add, shift), ..])
                    if is_shared(scale) && is_shared(shift) =>
                {
                    let (scale, shift) = (load(scale, 0), load(shift, 0));
                    steps = &rest[1..];
                    each.map(|value| value.mul_add(&scale, &shift)).collect()
                }
                (Step::Binary(algorithm @ (Add | Multiply), operand), _) if is_shared(operand) => {
                    let other = load(operand, 0);
                    each.map(|value| if algorithm == Add { value + &other } else { value * &other }).collect()
                }
                (Step::Unscale(operand), _) if is_shared(operand) => {
                    let scale = load(operand, 0);
                    let reciprocal = scale.asm().vector(1.0) / scale;
                    each.map(|value| value * &reciprocal).collect()
                }
                _ => {
                    each.enumerate().map(|(index, value)| step.apply(value, &|operand| load(operand, index))).collect()
                }
            };
        }
        values
    }

    fn scaled<'a>(&self, wanted: usize, load: &dyn Fn(usize) -> Vector<'a>) -> Vector<'a> {
        self.0.iter().fold(load(wanted), |loaded, step| match *step {
            Step::ScaleOperand { operand, scale } if operand == wanted => loaded * load(scale),
            _ => loaded,
        })
    }
}
