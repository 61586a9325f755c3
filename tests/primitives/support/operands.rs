//! Random post-op chains, the tensors that attributes call for, and the reference for what they do.

use super::{Random, Tensor, formulas, scalar};
use dnnl::memory::{
    Argument, Attributes, BinaryAlgorithm, DataType, Eltwise, EltwiseAlgorithm, Float, MemoryDesc, PostOp, Quantization,
};
use dnnl::primitive::Description;
use std::ops::Range;

/// What a random chain of post-ops may hold.
#[derive(Clone, Copy)]
pub struct Chain {
    pub sum: bool,
    pub prelu: bool,
    /// The values that enter are exact, so that comparisons and rounding have one right answer.
    pub exact_input: bool,
}

impl Chain {
    pub const ALL: Self = Self { sum: true, prelu: true, exact_input: true };

    /// Up to three post-ops for a destination of these dimensions. They magnify an error only a few times.
    pub fn random(mut self, random: &mut Random, dims: &[usize]) -> Vec<PostOp> {
        (0..random.below(4)).map(|_| self.post_op(random, dims)).collect()
    }

    fn post_op(&mut self, random: &mut Random, dims: &[usize]) -> PostOp {
        let everything = (1 << dims.len()) - 1;
        let any_mask = random.bits() as u32;
        let mask = random.pick(&[0, 2, everything, 1 << (dims.len() - 1), any_mask]) & everything;
        match random.below(6) {
            0 if std::mem::take(&mut self.sum) => {
                let (scale, zero_point) = (Float(random.pick(&[1.0, 0.5, -2.0])), random.pick(&[0, 0, 3]));
                PostOp::Sum { scale, zero_point, data_type: DataType::Undefined }
            }
            1 if self.prelu => PostOp::Prelu { mask },
            2 | 3 => {
                use BinaryAlgorithm::*;
                let continuous = [Add, Subtract, Multiply, Divide, Maximum, Minimum, Select];
                let any = self.exact_input && random.one_in(2);
                let algorithm = random.pick(if any { &formulas::BINARY_ALGORITHMS } else { &continuous });
                let data_type =
                    random.pick(&[DataType::F32, DataType::F32, DataType::Bf16, DataType::S8, DataType::S4]);
                let operand = random.common_layout(&masked(dims, mask), data_type);
                let condition = (algorithm == Select).then(|| MemoryDesc::plain(dims, DataType::S8).unwrap());
                PostOp::Binary { algorithm, operand, condition }
            }
            _ => PostOp::Eltwise(self.eltwise(random)),
        }
    }

    fn eltwise(&mut self, random: &mut Random) -> Eltwise {
        use EltwiseAlgorithm::*;
        let rounding = if self.exact_input { Round } else { Relu };
        let exact = [(Relu, 0.0, 0.0), (Relu, 0.25, 0.0), (Linear, 0.5, -1.0), (Clip, -2.0, 6.0), (Abs, 0.0, 0.0)];
        let smooth = [Elu, GeluErf, GeluTanh, HardSigmoid, HardSwish, Logistic, Mish, SoftRelu, Swish, Tanh];
        let (algorithm, alpha, beta) = match random.below(8) {
            0 => (rounding, 0.0, 0.0),
            1..=4 => random.pick(&exact),
            _ => {
                self.exact_input = false;
                (random.pick(&smooth), 0.5, 0.25)
            }
        };
        Eltwise::new(algorithm, alpha, beta)
    }
}

fn masked(dims: &[usize], mask: u32) -> Vec<usize> {
    dims.iter().enumerate().map(|(axis, &dim)| if mask >> axis & 1 == 0 { 1 } else { dim }).collect()
}

/// Random scales, zero points and post-op operands for a planned primitive. All keep exact values exact.
pub struct Operands {
    attributes: Attributes,
    destination_type: DataType,
    tensors: Vec<(Argument, Tensor)>,
}

impl Operands {
    pub fn random(random: &mut Random, description: &Description) -> Self {
        Self::random_for(random, description, description.desc(Argument::DESTINATION).dims())
    }

    /// For post-ops on a result of `dims`, which need not be the destination's.
    pub fn random_for(random: &mut Random, description: &Description, dims: &[usize]) -> Self {
        let (attributes, destination) = (description.attributes.clone(), description.desc(Argument::DESTINATION));
        let mut tensors = Vec::new();
        let mut add = |argument, desc: &MemoryDesc, values: &[f64]| {
            tensors.push((argument, Tensor::from_fn(desc, |_| random.pick(values))));
        };
        for (of, shape) in attributes.scales.iter() {
            let is_last = of == Argument::depthwise(Argument::DESTINATION);
            let desc = quantization_desc(shape, if is_last { destination } else { description.desc(of) }.dims());
            add(Argument::scales(of), &desc, &[0.25, 0.5, 1.0, 2.0]);
        }
        for (of, shape) in attributes.zero_points.iter() {
            let desc = quantization_desc(shape, description.desc(of).dims());
            add(Argument::zero_points(of), &desc, &[-2.0, 0.0, 1.0, 3.0]);
        }
        for (index, post_op) in attributes.post_ops.iter().enumerate() {
            let argument = |of| Argument::post_op(index, of);
            match post_op {
                PostOp::Binary { operand, condition, .. } => {
                    add(argument(Argument::SOURCE_1), operand, &[-4.0, -2.0, -1.0, 1.0, 2.0, 4.0]);
                    condition.iter().for_each(|desc| add(argument(Argument::SOURCE_2), desc, &[0.0, 1.0]));
                }
                PostOp::Prelu { mask } => {
                    let desc = MemoryDesc::channels_last(&masked(dims, *mask), DataType::F32).unwrap();
                    add(argument(Argument::WEIGHTS), &desc, &[-0.5, 0.0, 0.25, 2.0]);
                }
                _ => {}
            }
        }
        Self { attributes, destination_type: destination.data_type(), tensors }
    }

    /// The tensors, followed by the primitive's own.
    pub fn and<'a>(&'a self, own: impl IntoIterator<Item = (Argument, &'a Tensor)>) -> Vec<(Argument, &'a Tensor)> {
        self.tensors.iter().map(|(argument, tensor)| (*argument, tensor)).chain(own).collect()
    }

    fn tensor(&self, wanted: Argument) -> &Tensor {
        &self.tensors.iter().find(|(argument, _)| *argument == wanted).unwrap().1
    }

    /// The scale of a tensor's element, or 1.
    pub fn scale(&self, of: Argument, position: &[usize]) -> f64 {
        self.attributes.scales(of).map_or(1.0, |shape| self.shared(Argument::scales(of), shape, position))
    }

    /// The zero point of a tensor's element, or 0.
    pub fn zero_point(&self, of: Argument, position: &[usize]) -> f64 {
        self.attributes.zero_points(of).map_or(0.0, |shape| self.shared(Argument::zero_points(of), shape, position))
    }

    fn shared(&self, argument: Argument, shape: &Quantization, position: &[usize]) -> f64 {
        self.tensor(argument).broadcast(&grouped(position, shape))
    }

    /// The real value of an element of an input: less its zero point, times its scale.
    pub fn dequantize(&self, of: Argument, tensor: &Tensor, position: &[usize]) -> f64 {
        (tensor.get(position) - self.zero_point(of, position)) * self.scale(of, position)
    }

    /// Applies the post-ops and the destination's scale and zero point. `previous` was in the destination before.
    pub fn finish(&self, position: &[usize], result: f64, previous: f64) -> f64 {
        let value = self.post_ops(0..self.attributes.post_ops.len(), position, result, previous);
        value / self.scale(Argument::DESTINATION, position) + self.zero_point(Argument::DESTINATION, position)
    }

    /// Applies some of the post-ops.
    pub fn post_ops(&self, indices: Range<usize>, position: &[usize], result: f64, previous: f64) -> f64 {
        indices.fold(result, |value, index| {
            let operand = |of| self.tensor(Argument::post_op(index, of)).broadcast(position);
            match &self.attributes.post_ops[index] {
                PostOp::Sum { scale, zero_point, data_type } => {
                    let read_as = if *data_type == DataType::Undefined { self.destination_type } else { *data_type };
                    let previous = scalar::decode(read_as, scalar::encode(self.destination_type, previous));
                    value + f64::from(scale.0) * (previous - f64::from(*zero_point))
                }
                PostOp::Eltwise(function) => formulas::eltwise(function, value),
                PostOp::Binary { algorithm, condition, .. } => {
                    let condition = condition.as_ref().map_or(0.0, |_| operand(Argument::SOURCE_2));
                    formulas::binary(*algorithm, value, operand(Argument::SOURCE_1), condition)
                }
                PostOp::Prelu { .. } if value > 0.0 => value,
                PostOp::Prelu { .. } => value * operand(Argument::WEIGHTS),
                PostOp::Depthwise { .. } => panic!("a fused convolution is not element-wise"),
            }
        })
    }
}

/// Dimensions or a position, counted in groups.
fn grouped(values: &[usize], shape: &Quantization) -> Vec<usize> {
    let mut values = values.to_vec();
    values.iter_mut().rev().zip(shape.groups.iter().rev()).for_each(|(value, group)| *value /= group);
    values
}

fn quantization_desc(shape: &Quantization, dims: &[usize]) -> MemoryDesc {
    MemoryDesc::plain(&masked(&grouped(dims, shape), shape.mask), shape.data_type).unwrap()
}
