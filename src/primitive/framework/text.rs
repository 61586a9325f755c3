//! A primitive's line in verbose output.

use super::arguments::Parameter;
use super::{Description, Property, Value};
use crate::memory::{Argument, Format, FpMath, PerArgument, PostOp, Quantization, RUNTIME, ScratchpadMode};
use crate::runtime::verbose;
use std::fmt::Debug;
use std::time::Instant;

/// Such as `2x16x7x7`.
pub fn dims_text(dims: &[usize]) -> String {
    join(dims.iter().map(|&dim| if dim == RUNTIME { "*".into() } else { dim.to_string() }), "x")
}

fn join(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

/// A variant's name as `inner_product` for `InnerProduct`.
fn words(variant: impl Debug) -> String {
    let name = format!("{variant:?}");
    let starts_word = |index: usize| index > 0 && name.as_bytes()[index - 1].is_ascii_lowercase();
    let split = name.char_indices().flat_map(|(index, letter)| {
        (letter.is_uppercase() && starts_word(index)).then_some('_').into_iter().chain(letter.to_lowercase())
    });
    split.collect::<String>().replace("undefined", "undef")
}

fn argument_name(argument: Argument) -> Option<String> {
    let numbered = |name: &str, index: i32| if index == 0 { name.into() } else { format!("{name}{index}") };
    Some(match argument.0 {
        number @ 1..=4 => numbered("src", number - 1),
        number @ 17..=19 => numbered("dst", number - 17),
        number @ 33..=36 => numbered("wei", number - 33),
        41 => "bia".into(),
        64 => "ws".into(),
        number @ 129..=169 => format!("diff_{}", argument_name(Argument(number - 128))?),
        1024..2048 => "src".into(),
        _ => return None,
    })
}

fn tensor_text(parameter: &Parameter) -> Option<String> {
    let (name, desc) = (argument_name(parameter.argument)?, &parameter.desc);
    let padded = if desc.has_padding() { "p" } else { "" };
    let format = if matches!(desc.format(), Format::Sparse(_)) { "sparse" } else { "blocked" };
    let strides = if desc.is_dense() { String::new() } else { dims_text(desc.strides()) };
    Some(format!("{name}:{}:{padded}:{format}:{}:{strides}:f0", words(desc.data_type()), desc.tag()))
}

fn quantization_text(settings: &PerArgument<Quantization>) -> String {
    let entry = |(of, shape): (Argument, &Quantization)| {
        let name = argument_name(of).unwrap_or_else(|| of.0.to_string());
        let text = format!("{name}:{}:{}:{}", shape.mask, words(shape.data_type), dims_text(&shape.groups));
        text.trim_end_matches(':').to_owned()
    };
    join(settings.iter().map(entry), "+")
}

fn post_op_text(post_op: &PostOp) -> String {
    match post_op {
        PostOp::Sum { scale, zero_point, data_type } => format!("sum:{}:{zero_point}:{}", scale.0, words(data_type)),
        PostOp::Eltwise(function) => format!("{}:{}:{}", function.name(), function.alpha.0, function.beta.0),
        PostOp::Binary { algorithm, operand, .. } => {
            let mask: usize = operand.dims().iter().enumerate().map(|(axis, &dim)| usize::from(dim != 1) << axis).sum();
            format!("{}:{}:{mask}:{}", algorithm.name(), words(operand.data_type()), operand.tag())
        }
        PostOp::Prelu { mask } => format!("prelu:{mask}"),
        PostOp::Depthwise { kernel, stride, padding, destination_type, .. } => {
            format!("dw:k{kernel}s{stride}p{padding}:{}", words(destination_type))
        }
    }
}

impl Description {
    /// Shows a step that was timed from `start`, if it was timed.
    #[inline]
    pub(super) fn profile(&self, step: &str, start: Option<Instant>) {
        if let Some(start) = start {
            verbose::profile(step, &words(self.kind), start, || self.text());
        }
    }

    /// The fields from the implementation to the problem.
    pub fn text(&self) -> String {
        self.fields().join(",")
    }

    /// The implementation, propagation, tensors, attributes, parameters and problem.
    pub fn fields(&self) -> [String; 6] {
        let auxiliary = self.properties.iter().filter_map(|(property, value)| {
            let name = if *property == Property::Algorithm { "alg".into() } else { words(property) };
            match value {
                Value::Name(value) => Some(format!("{name}:{value}")),
                Value::Integer(value) => Some(format!("{name}:{value}")),
                Value::Real(value) => Some(format!("{name}:{value}")),
                Value::Integers(_) | Value::Reals(_) => None,
            }
        });
        let inputs = self.inputs().filter(|&input| argument_name(input).is_some());
        let problem = match &self.problem_text {
            Some(text) => text(),
            None => join(inputs.map(|input| dims_text(self.desc(input).dims())), ":"),
        };
        let implementation = self.implementation.to_string_lossy().into_owned();
        let (tensors, auxiliary) = (join(self.parameters.iter().filter_map(tensor_text), " "), join(auxiliary, " "));
        [implementation, words(self.propagation), tensors, self.attributes_text(), auxiliary, problem]
    }

    fn attributes_text(&self) -> String {
        let attributes = &self.attributes;
        let when = |is_set: bool, text: String| if is_set { text } else { String::new() };
        let fields = [
            ("scratchpad", when(attributes.scratchpad_mode == ScratchpadMode::User, "user".into())),
            ("fpmath", when(attributes.fpmath != FpMath::Strict, words(attributes.fpmath))),
            ("deterministic", when(attributes.deterministic, "true".into())),
            ("scales", quantization_text(&attributes.scales)),
            ("zero-points", quantization_text(&attributes.zero_points)),
            ("post-ops", join(attributes.post_ops.iter().map(post_op_text), "+")),
        ];
        join(fields.iter().filter(|field| !field.1.is_empty()).map(|(name, text)| format!("attr-{name}:{text}")), " ")
    }
}
