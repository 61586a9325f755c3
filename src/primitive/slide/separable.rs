//! A sum or a maximum over a large window, as a pass along each axis.

use super::{Job, Line, Pass, View, may_share_terms};
use crate::kernel::window::{AXES, Arithmetic, DEPTH, DESTINATION, INPUT, MEMBERS, OPERANDS, OUTPUT, SOURCE};
use crate::memory::DataType;
use std::cmp::Ordering;

impl Job {
    /// One pass, unless several are faster. Those end with the columns, since stores down a column are slow.
    pub(super) fn passes(self) -> Vec<Pass> {
        let Self { formula, lines, views, .. } = self;
        let axes: Vec<usize> = (DEPTH..AXES).filter(|&axis| lines[axis].axis.kernel > 1).collect();
        let (mut apart, mut pixels) = (0.0, lines.iter().map(|line| line.extents()[INPUT] as f64).product::<f64>());
        let mut together = pixels;
        for (index, line) in axes.iter().map(|&axis| &lines[axis]).rev().enumerate() {
            let shrinking = line.outputs() as f64 / line.extents()[INPUT] as f64;
            // A pass loads its inputs and stores its outputs. Windows that overlap load each column once.
            apart += 1.5 * pixels * (1.0 + shrinking);
            together *= if index == 0 { 1.3 } else { shrinking * line.density() };
            pixels *= shrinking;
        }
        if !may_share_terms(&formula, &lines) || axes.len() < 2 || apart.partial_cmp(&together) != Some(Ordering::Less)
        {
            return vec![Pass::new(formula, lines, views, [false; 2])];
        }
        let data_type = match formula.arithmetic {
            Arithmetic::Bytes => views[SOURCE].data_type,
            Arithmetic::Integer => DataType::S32,
            _ => DataType::F32,
        };
        let buffer = |side: usize| {
            let steps =
                std::array::from_fn(|axis| std::array::from_fn(|other| (axis != MEMBERS && other == side).into()));
            View { data_type, block_step: data_type.size() as isize, steps, ..View::default() }
        };
        let pass = |(index, &axis): (usize, &usize)| {
            let shared = [index > 0, index + 1 < axes.len()];
            // The first pass also sees to the axes whose window is one pixel.
            let is_own = |other: usize| other == axis || !shared[0] && !axes.contains(&other);
            let side = |other: usize| if other < axis || !axes.contains(&other) { OUTPUT } else { INPUT };
            let lines = std::array::from_fn(|other| {
                if is_own(other) { lines[other] } else { Line::identity(lines[other].extents()[side(other)]) }
            });
            let (mut formula, mut views) = (formula.clone(), views.clone());
            if shared[0] {
                (formula.multipliers, views[SOURCE]) = (Vec::new(), buffer(INPUT));
            }
            if shared[1] {
                (formula.divisors, formula.epilogue, views[DESTINATION]) =
                    (Vec::new(), Default::default(), buffer(OUTPUT));
                views[OPERANDS..]
                    .iter_mut()
                    .filter(|view| view.table.is_none())
                    .for_each(|view| *view = View::default());
            }
            Pass::new(formula, lines, views, shared)
        };
        axes.iter().enumerate().map(pass).collect()
    }
}
