//! Scales that a product computes for each group of its results, and divides them by.

use super::job::{computed, constant};
use crate::ensure_served;
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::BinaryAlgorithm::{Divide, Maximum};
use crate::memory::{Argument, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, Quantization, QuantizationMode};
use crate::primitive::Planner;
use crate::primitive::fusion::Tensor;
use crate::primitive::nest::{Indexing, Nest, View};

/// Each member of a group is an operand of one map.
const LONGEST_GROUP: usize = 64;

/// Points `output` at scratch memory, and plans the way from there to the scales and the real output.
pub fn plan(planner: &mut Planner, shape: &Quantization, output: &mut Tensor) -> Result<Nest> {
    let (dims, group) = (output.desc.dims().to_vec(), shape.groups.last().copied().unwrap_or(1));
    let runs_along_rows =
        shape.mask == (1 << dims.len()) - 1 && shape.groups.iter().rev().skip(1).all(|&size| size == 1);
    ensure_served!(
        runs_along_rows && group <= LONGEST_GROUP,
        "computed scales need groups of up to {LONGEST_GROUP} along a row"
    );
    let largest: f32 = match output.desc.data_type() {
        DataType::F4E2M1 => 6.0,
        DataType::F4E3M0 => 16.0,
        DataType::F8E4M3 => 448.0,
        DataType::F8E5M2 => 57344.0,
        other => return Err(crate::error::Error::Unimplemented(format!("computed scales for {other:?}"))),
    };
    let scales = View::quantization(planner.scales(Argument::DESTINATION, &dims)?, shape, &dims)?;
    let desc = MemoryDesc::plain(&dims, DataType::F32)?;
    let destination = std::mem::replace(output, planner.tensor_scratch(desc));
    let (mut nest, count) = (Nest::new(planner), output.desc.elements() / group);
    let (grouped, column) =
        (MemoryDesc::plain(&[count, group], DataType::F32)?, MemoryDesc::plain(&[count, 1], DataType::F32)?);

    let magnitude = Epilogue(vec![Step::Eltwise(Eltwise::new(EltwiseAlgorithm::Abs, 0.0, 0.0))]);
    let results = Tensor { slot: output.slot, desc: grouped.clone() };
    let magnitudes = computed(planner, &mut nest, grouped, vec![results.into()], &magnitude)?;
    // Storing as e8m0 rounds down to a power of two.
    let is_power = shape.mode == QuantizationMode::DynamicMx;
    let divisor =
        constant(planner, &mut nest, &[1, 1], if is_power { largest.log2().floor().exp2() } else { largest })?;
    let one = constant(planner, &mut nest, &[1, 1], 1.0)?;
    nest.next_stage();
    let members = (0..group).map(|member| magnitudes.clone().with(1, Indexing::Shifted(member))).collect();
    let greatest = Epilogue((1..group).map(|member| Step::Binary(Maximum, member - 1)).collect());
    let greatest = computed(planner, &mut nest, column.clone(), members, &greatest)?;
    nest.next_stage();
    let mut steps = vec![Step::Binary(Divide, 0)];
    steps.extend((!is_power).then_some(Step::Select { other: 1, condition: 2 }));
    let written = Tensor { slot: scales.tensor.slot, desc: column.with_type(shape.data_type) };
    nest.add(planner, &[count, 1], vec![written.into(), greatest.clone(), divisor, one, greatest], &Epilogue(steps))?;
    nest.next_stage();
    nest.add(
        planner,
        &dims,
        vec![destination.clone().into(), output.clone().into(), scales],
        &Epilogue(vec![Step::Binary(Divide, 0)]),
    )?;
    nest.zero_padding(planner, &destination)?;
    Ok(nest)
}
