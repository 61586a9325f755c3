//! Max and average pooling.

use super::super::layout::sizes;
use super::*;
use crate::memory::{Argument, Propagation};
use crate::primitive::pooling::{self, Pooling};

impl Operation for mkldnn_pooling_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let propagation = self.prop_kind.forward_or(&[Propagation::BackwardData])?;
        let (is_forward, hinted) = (propagation.is_forward(), recipe.hinted(Role::Destination));
        let [input, output] =
            if is_forward { [&self.src_desc, &self.dst_desc] } else { [&self.diff_dst_desc, &self.diff_src_desc] };
        ensure_present([input, output])?;
        let input = input.or_like(if output.is_any() { &hinted } else { output })?;
        let [(from, input_role), (to, output_role)] = match is_forward {
            true => [(Argument::SOURCE, Role::Source), (Argument::DESTINATION, Role::Destination)],
            false => [(Argument::DIFF_DESTINATION, Role::DiffDestination), (Argument::DIFF_SOURCE, Role::DiffSource)],
        };
        let window = window(&input, &self.strides, &Default::default(), &self.padding)?;
        let (kernel, algorithm) = (sizes(&self.kernel[..window.strides.len()])?, self.alg_kind.try_into()?);
        let (output, input) =
            (recipe.output(output_role, &output.or_like(&input)?)?, recipe.input(input_role, &input)?);
        let (extras, places) = (recipe.all_extras(&output.desc)?, [(from, input.place), (to, output.place)]);
        let (source, destination) = if is_forward { (input.desc, output.desc) } else { (output.desc, input.desc) };
        if algorithm == pooling::Algorithm::AverageWithoutPadding {
            let padding = window.padding_before.iter().zip(&window.padding_after);
            let is_counted = padding.zip(&kernel).all(|((&before, &after), &taps)| before.max(after) < taps as isize);
            ensure!(is_counted, "a window that lies wholly in the padding has no average");
        }
        let hint = [hinted.to_core()?, recipe.hinted(Role::Workspace).to_core()?];
        recipe.step(&Pooling { propagation, algorithm, source, destination, kernel, window, hint }, extras, &places)?;
        recipe.workspace(is_forward)
    }
}
