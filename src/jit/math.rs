//! Element-wise functions.

use super::vector::{Comparison, Vector};
use crate::memory::{BinaryAlgorithm, Eltwise, EltwiseAlgorithm};

impl<'a> Vector<'a> {
    pub fn eltwise(self, function: &Eltwise) -> Self {
        let (alpha, beta) = (function.alpha.0, function.beta.0);
        match function.algorithm {
            EltwiseAlgorithm::Relu if alpha == 0.0 => self.at_least(0.0),
            EltwiseAlgorithm::Relu => {
                let slope = self.asm.vector(alpha);
                self.prelu(slope)
            }
            EltwiseAlgorithm::Clip | EltwiseAlgorithm::ClipV2 => self.at_least(alpha).at_most(beta),
            EltwiseAlgorithm::Linear => self.mul_add(alpha, beta),
            _ => {
                self.asm.fail("no such function yet");
                self
            }
        }
    }

    /// `self` where it is positive, `self * slope` elsewhere.
    pub fn prelu(self, slope: Self) -> Self {
        let is_positive = self.compare(Comparison::Greater, 0.0);
        (slope * &self).replace_where(&is_positive, self)
    }

    /// Any algorithm of two operands.
    pub fn binary(self, algorithm: BinaryAlgorithm, other: Self) -> Self {
        let comparison = match algorithm {
            BinaryAlgorithm::Add => return self + other,
            BinaryAlgorithm::Subtract => return self - other,
            BinaryAlgorithm::Multiply => return self * other,
            BinaryAlgorithm::Divide => return self / other,
            BinaryAlgorithm::Maximum => return self.max_or_nan(other),
            BinaryAlgorithm::Minimum => return self.min_or_nan(other),
            BinaryAlgorithm::GreaterOrEqual => Comparison::GreaterOrEqual,
            BinaryAlgorithm::Greater => Comparison::Greater,
            BinaryAlgorithm::LessOrEqual => Comparison::LessOrEqual,
            BinaryAlgorithm::Less => Comparison::Less,
            BinaryAlgorithm::Equal => Comparison::Equal,
            BinaryAlgorithm::NotEqual => Comparison::NotEqual,
            BinaryAlgorithm::Select => {
                self.asm.fail("select has three operands");
                return self;
            }
        };
        let holds = self.compare(comparison, other);
        self.assign(1.0);
        self.keep_where(&holds)
    }
}
