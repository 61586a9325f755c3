//! Local response normalisation: maps over a zero-padded copy of a piece that fits the cache, which sum the window
//! one axis at a time.

use std::ops::Range;

use super::pieces::in_pieces;
use crate::error::Result;
use crate::kernel::epilogue::{Epilogue, Step};
use crate::memory::BinaryAlgorithm::{self, Add, Divide, Multiply};
use crate::memory::EltwiseAlgorithm::{self, Linear, Pow, Square};
use crate::memory::{Argument, DataType, Dims, Eltwise, Float, MemoryDesc, Propagation};
use crate::primitive::elementwise::ensure_same_shape;
use crate::primitive::fusion::Tensor;
use crate::primitive::nest::{Indexing, Nest, View, resolved};
use crate::primitive::{Kind, NoWork, Plan, Planner, Problem, Property};
use crate::{ensure, ensure_served};

/// Terms that one map adds up. Its pointers then fit the registers.
const MOST_TERMS: usize = 7;
/// Of a window along one axis, each of which is a term.
const MOST_TAPS: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Neighbours {
    AcrossChannels,
    WithinChannel,
}

/// Multiplies each element by `(shift + alpha * mean of the squares around it) ^ -beta`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LocalResponse {
    pub propagation: Propagation,
    pub neighbours: Neighbours,
    /// The window reaches `(size - 1) / 2` to each side.
    pub size: usize,
    pub alpha: Float,
    pub beta: Float,
    pub shift: Float,
    pub source: MemoryDesc,
    /// Backward, its gradient.
    pub destination: MemoryDesc,
    /// Only backward.
    pub diff_source: MemoryDesc,
}

/// The first view, passed through an epilogue whose operands are the others.
struct Expression(Vec<View>, Epilogue);

impl Expression {
    fn of(view: &View) -> Self {
        Self(vec![view.clone()], Epilogue::default())
    }

    fn with(mut self, algorithm: BinaryAlgorithm, view: &View) -> Self {
        self.1.0.push(Step::Binary(algorithm, self.0.len() - 1));
        self.0.push(view.clone());
        self
    }

    fn then(mut self, algorithm: EltwiseAlgorithm, alpha: f32, beta: f32) -> Self {
        self.1.0.push(Step::Eltwise(Eltwise::new(algorithm, alpha, beta)));
        self
    }
}

struct Maps<'p, 'a> {
    planner: &'p mut Planner<'a>,
    nest: Nest,
    dims: &'p [usize],
    /// Of the axes in scratch memory.
    order: Dims,
    /// Of the window to each side, along each axis.
    reach: Dims,
}

impl Maps<'_, '_> {
    fn scratch(&mut self, dims: &[usize]) -> Result<View> {
        let desc = MemoryDesc::with_order(dims, DataType::F32, &self.order, &[])?;
        Ok(self.planner.tensor_scratch(desc).into())
    }

    /// Ends a stage with a map.
    fn write(&mut self, dims: &[usize], to: &View, Expression(views, epilogue): Expression) -> Result<()> {
        self.nest.add(self.planner, dims, [to.clone()].into_iter().chain(views).collect(), &epilogue)?;
        self.nest.next_stage();
        Ok(())
    }

    fn keep(&mut self, dims: &[usize], expression: Expression) -> Result<View> {
        let kept = self.scratch(dims)?;
        self.write(dims, &kept, expression)?;
        Ok(kept)
    }

    /// The sum of `terms` over each element's window.
    fn window_sum(&mut self, terms: Expression) -> Result<Expression> {
        let mut dims: Dims = self.dims.iter().zip(&self.reach).map(|(extent, reach)| extent + 2 * reach).collect();
        let axes: Vec<(usize, usize)> = self.reach.iter().copied().enumerate().filter(|each| each.1 > 0).collect();
        ensure_served!(
            axes.iter().all(|(_, reach)| 2 * reach < MOST_TAPS),
            "an LRN window has over 2^12 taps along an axis"
        );
        let padded = self.scratch(&dims)?;
        let zero = View::zeros(DataType::F32)?;
        let (mut inner, mut border) = (padded.clone(), dims.clone());
        for &(axis, reach) in &axes {
            border[axis] = reach;
            for start in [0, self.dims[axis] + reach] {
                let views = vec![inner.clone().with(axis, Indexing::Shifted(start)), zero.clone()];
                self.nest.add(self.planner, &border, views, &Epilogue::default())?;
            }
            (inner, border[axis]) = (inner.with(axis, Indexing::Shifted(reach)), self.dims[axis]);
        }
        self.write(self.dims, &inner, terms)?;
        let mut sum = Expression::of(&padded);
        for (axis, reach) in axes {
            let from = if sum.0.len() == 1 { padded.clone() } else { self.keep(&dims, sum)? };
            dims[axis] = self.dims[axis];
            sum = Expression::of(&from);
            let mut partial = None;
            for tap in 1..=2 * reach {
                if sum.0.len() == MOST_TERMS {
                    let to = partial.map_or_else(|| self.scratch(&dims), Ok)?;
                    self.write(&dims, &to, sum)?;
                    (sum, partial) = (Expression::of(&to), Some(to));
                }
                sum = sum.with(Add, &from.clone().with(axis, Indexing::Shifted(tap)));
            }
        }
        Ok(sum)
    }
}

impl LocalResponse {
    fn window_axes(&self) -> Range<usize> {
        if self.neighbours == Neighbours::AcrossChannels { 1..2 } else { 2..self.source.rank() }
    }

    /// Declares the source, the destination's gradient if there is one, and the output.
    fn declare(&self, planner: &mut Planner) -> Result<[(Argument, Tensor); 3]> {
        let destination = resolved(&self.destination, &self.source)?;
        let (incoming, role, output) = match self.propagation.is_forward() {
            true => (MemoryDesc::ZERO, Argument::DESTINATION, destination),
            false => (destination, Argument::DIFF_SOURCE, resolved(&self.diff_source, &self.source)?),
        };
        ensure_same_shape(&self.source, &output)?;
        Ok([
            (Argument::SOURCE, planner.tensor_input(Argument::SOURCE, &self.source)),
            (Argument::DIFF_DESTINATION, planner.tensor_input(Argument::DIFF_DESTINATION, &incoming)),
            (role, planner.tensor_output(role, &output)),
        ])
    }

    fn plan_maps(&self, planner: &mut Planner, [source, incoming, output]: [Tensor; 3]) -> Result<Box<dyn Plan>> {
        let (dims, axes, Float(beta), Float(shift)) = (self.source.dims(), self.window_axes(), self.beta, self.shift);
        let weight = self.alpha.0 / (self.size as f32).powi(axes.len() as i32);
        let reach = |axis: usize| if axes.contains(&axis) { ((self.size - 1) / 2).min(dims[axis] - 1) } else { 0 };
        let mut order = self.source.order();
        order.sort_by_key(|&axis| self.source.blocks().last().is_some_and(|block| block.0 == axis));
        let mut maps =
            Maps { nest: Nest::new(planner), planner, dims, order, reach: (0..dims.len()).map(reach).collect() };
        let damping = |mut base: Expression| {
            if beta == 0.75 && weight >= 0.0 && shift > 0.0 {
                base.1.0.push(Step::InverseThreeQuarterPower);
                return base;
            }
            base.then(Pow, 1.0, -beta)
        };
        let source = View::from(source);
        let base = maps.window_sum(Expression::of(&source).then(Square, 0.0, 0.0))?.then(Linear, weight, shift);
        let result = if self.propagation.is_forward() {
            damping(base).with(Multiply, &source)
        } else {
            let base = maps.keep(dims, base)?;
            let direct = maps.keep(dims, damping(Expression::of(&base)).with(Multiply, &incoming.into()))?;
            let around = maps.window_sum(Expression::of(&direct).with(Multiply, &source).with(Divide, &base))?;
            around.with(Multiply, &source).then(Linear, -2.0 * beta * weight, 0.0).with(Add, &direct)
        };
        maps.nest.zero_padding(maps.planner, &output)?;
        maps.write(dims, &output.into(), result)?;
        Ok(Box::new(maps.nest))
    }
}

impl Problem for LocalResponse {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let (dims, is_across) = (self.source.dims(), self.neighbours == Neighbours::AcrossChannels);
        ensure_same_shape(&self.source, &self.destination)?;
        ensure!(dims.len() >= 2, "a normalisation needs two axes or more");
        ensure!(self.size as isize > 0, "the window's size is {}", self.size as isize);
        planner.kind(Kind::Lrn, self.propagation);
        planner.algorithm(if is_across { "lrn_across_channels" } else { "lrn_within_channel" });
        planner.property(Property::LocalSize, self.size);
        for (property, value) in
            [(Property::Alpha, self.alpha), (Property::Beta, self.beta), (Property::Shift, self.shift)]
        {
            planner.property(property, value.0);
        }
        let tensors = self.declare(planner)?;
        ensure_served!(tensors.iter().all(|(_, tensor)| tensor.desc.data_type().bits() != 4), "LRN of a 4-bit type");
        if planner.outputs_are_empty() || self.source.is_any() {
            return Ok(Box::new(NoWork));
        }
        let free: Dims = (0..dims.len()).filter(|axis| !self.window_axes().contains(axis)).collect();
        let piece = |descs: [MemoryDesc; 3]| {
            let [source, incoming, output] = descs;
            let [destination, diff_source] = if incoming.is_zero() { [output, incoming] } else { [incoming, output] };
            Piece(Self { source, destination, diff_source, ..*self })
        };
        in_pieces(planner, &tensors, &free, piece)
    }
}

/// A valid problem with resolved layouts, for one thread.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Piece(LocalResponse);

impl Problem for Piece {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let tensors = self.0.declare(planner)?.map(|(_, tensor)| tensor);
        self.0.plan_maps(planner, tensors)
    }
}
