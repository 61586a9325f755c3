//! Stacks of recurrent cells.
//!
//! Maps copy the caller's tensors to and from padded f32 or product-ready buffers, in which both directions run
//! from step 0 up. In between, one loop over layers and steps runs a list of products and cell formulas.

mod backward;
mod buffers;
mod forward;
mod grid;
mod product;
mod quantization;
mod recurrence;

pub use quantization::quantize_in_reorder;

use super::fusion::Tensor;
use super::nest::resolved;
use super::{Feature, Kind, Plan, Planner, Problem, Property};
use crate::error::Result;
use crate::kernel::cell::BLOCK_VECTORS;
use crate::kernel::gemm::Product;
use crate::memory::{Argument, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, PerArgument, Propagation};
use crate::{ensure, ensure_served};

pub const SOURCE: Argument = Argument::SOURCE;
pub const SOURCE_STATE: Argument = Argument::SOURCE_1;
pub const SOURCE_CELL: Argument = Argument::SOURCE_2;
pub const ATTENTION: Argument = Argument::SOURCE_3;
pub const WEIGHTS: Argument = Argument::WEIGHTS;
pub const STATE_WEIGHTS: Argument = Argument::WEIGHTS_1;
pub const PEEPHOLE: Argument = Argument::WEIGHTS_2;
pub const PROJECTION: Argument = Argument::WEIGHTS_3;
pub const BIAS: Argument = Argument::BIAS;
pub const DESTINATION: Argument = Argument::DESTINATION;
pub const DESTINATION_STATE: Argument = Argument::DESTINATION_1;
pub const DESTINATION_CELL: Argument = Argument::DESTINATION_2;

const MATRICES: [Argument; 3] = [WEIGHTS, STATE_WEIGHTS, PROJECTION];
const RESULTS: [Argument; 3] = [DESTINATION, DESTINATION_STATE, DESTINATION_CELL];

pub const fn gradient(of: Argument) -> Argument {
    Argument(of.0 + Argument::DIFF_SOURCE.0 - Argument::SOURCE.0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Vanilla(Eltwise),
    Lstm,
    /// `is_linear` resets the product of the state rather than the state.
    Gru {
        is_linear: bool,
        has_attention: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    LeftToRight,
    RightToLeft,
    /// Both, with their outputs side by side.
    Concatenated,
    /// Both, with their outputs added.
    Summed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rnn {
    pub propagation: Propagation,
    pub cell: Cell,
    pub direction: Direction,
    /// Under this module's arguments and, going backward, their [`gradient`]s. An absent state or bias is zero.
    pub tensors: PerArgument<MemoryDesc>,
    /// Gradients of weights replace what their tensors held, rather than being added to it.
    pub overwrites: bool,
}

/// A checked problem with its declared tensors.
struct Stack {
    cell: Cell,
    direction: Direction,
    layers: usize,
    directions: usize,
    steps: usize,
    batch: usize,
    /// Channels of the first layer's input.
    inputs: usize,
    /// Channels of the state that enters a step. In a single step they need not be `outputs`.
    carried: usize,
    /// Channels of each gate.
    hidden: usize,
    outputs: usize,
    /// Channels that are computed together. Buffers and weights are padded to whole blocks.
    block: usize,
    /// Of the forward pass. States are kept in its left type.
    product: Product,
    tensors: PerArgument<Tensor>,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Vanilla(_) => 1,
            Self::Lstm => 4,
            Self::Gru { .. } => 3,
        }
    }

    /// The sums of a step, each of which has a bias.
    pub fn sums(self) -> usize {
        self.gates() + usize::from(matches!(self, Self::Gru { is_linear: true, .. }))
    }

    pub fn can_be_quantized(self) -> bool {
        matches!(self, Self::Lstm | Self::Gru { is_linear: false, has_attention: false })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Vanilla(_) => "vanilla_rnn",
            Self::Lstm => "vanilla_lstm",
            Self::Gru { is_linear: false, has_attention: false } => "vanilla_gru",
            Self::Gru { is_linear: true, has_attention: false } => "lbr_gru",
            Self::Gru { is_linear: false, has_attention: true } => "vanilla_augru",
            Self::Gru { is_linear: true, has_attention: true } => "lbr_augru",
        }
    }
}

impl Direction {
    pub fn count(self) -> usize {
        if matches!(self, Self::LeftToRight | Self::RightToLeft) { 1 } else { 2 }
    }

    fn name(self) -> &'static str {
        match self {
            Self::LeftToRight => "unidirectional_left2right",
            Self::RightToLeft => "unidirectional_right2left",
            Self::Concatenated => "bidirectional_concat",
            Self::Summed => "bidirectional_sum",
        }
    }
}

impl Stack {
    fn tensor(&self, argument: Argument) -> Tensor {
        self.tensors.get(argument).cloned().unwrap_or_default()
    }

    fn has(&self, argument: Argument) -> bool {
        self.tensors.get(argument).is_some()
    }

    /// The gates of one of the [`MATRICES`].
    fn gates(&self, weights: Argument) -> usize {
        if weights == PROJECTION { 1 } else { self.cell.gates() }
    }

    /// The arguments that the cell takes: with their dimensions, and whether they must be there.
    fn shapes(&self) -> Vec<(Argument, Vec<usize>, bool)> {
        let &Self { cell, layers, directions, steps, batch, inputs, carried, hidden, outputs, .. } = self;
        let each = |dims: &[usize]| [&[layers, directions], dims].concat();
        let joined = if self.direction == Direction::Concatenated { 2 * outputs } else { outputs };
        let mut shapes = vec![
            (SOURCE, vec![steps, batch, inputs], true),
            (SOURCE_STATE, each(&[batch, carried]), false),
            (WEIGHTS, each(&[inputs, cell.gates(), hidden]), true),
            (STATE_WEIGHTS, each(&[carried, cell.gates(), hidden]), true),
            (BIAS, each(&[cell.sums(), hidden]), false),
            (DESTINATION, vec![steps, batch, joined], true),
            (DESTINATION_STATE, each(&[batch, outputs]), false),
        ];
        match cell {
            Cell::Lstm => shapes.extend([
                (SOURCE_CELL, each(&[batch, hidden]), false),
                (PEEPHOLE, each(&[3, hidden]), false),
                (PROJECTION, each(&[hidden, outputs]), false),
                (DESTINATION_CELL, each(&[batch, hidden]), false),
            ]),
            Cell::Gru { has_attention: true, .. } => shapes.push((ATTENTION, vec![steps, batch, 1], true)),
            _ => {}
        }
        shapes
    }
}

impl Rnn {
    fn desc(&self, argument: Argument) -> &MemoryDesc {
        self.tensors.get(argument).unwrap_or(const { &MemoryDesc::ZERO })
    }

    /// Reads the sizes off the source and the weights.
    fn stack(&self, planner: &Planner) -> Result<Stack> {
        let [source, weights, state_weights] = [SOURCE, WEIGHTS, STATE_WEIGHTS].map(|argument| self.desc(argument));
        let (&[steps, batch, inputs], &[layers, _, _, _, hidden], &[_, _, carried, _, _]) =
            (source.dims(), weights.dims(), state_weights.dims())
        else {
            return Err(crate::invalid!("a recurrent layer needs a source of three axes and weights of five"));
        };
        let outputs = self.desc(PROJECTION).dims().last().map_or(hidden, |&outputs| outputs);
        let is_gru = matches!(self.cell, Cell::Gru { .. });
        ensure!(layers > 0, "there is no layer");
        ensure!(layers == 1 || inputs == outputs, "layers of {outputs} channels cannot feed ones of {inputs}");
        ensure!(carried == outputs || steps == 1 && !is_gru, "a state of {carried} channels cannot become {outputs}");
        // Plans hold a value for each channel of quantized weights.
        let channels = inputs.max(carried).max(hidden);
        let is_listable = channels <= 1 << 20 || !weights.data_type().is_integer();
        ensure_served!(is_listable, "a quantized recurrent layer has over 2^20 channels");
        let is_bf16 = |desc: &MemoryDesc| desc.is_zero() || desc.data_type() == DataType::Bf16;
        let is_uniform = MATRICES.iter().chain(&[DESTINATION]).all(|&argument| is_bf16(self.desc(argument)));
        let right = if is_uniform || weights.data_type().is_integer() { weights.data_type() } else { DataType::F32 };
        let (isa, direction) = (planner.target.isa, self.direction);
        Ok(Stack {
            cell: self.cell,
            direction,
            layers,
            directions: direction.count(),
            steps,
            batch,
            inputs,
            carried,
            hidden,
            outputs,
            block: BLOCK_VECTORS * isa.lanes(),
            product: Product::choose(isa, source.data_type(), right, false),
            tensors: PerArgument::default(),
        })
    }

    fn check_type(&self, argument: Argument, data_type: DataType) -> Result<()> {
        let is_float = matches!(data_type, DataType::F32 | DataType::Bf16 | DataType::F16);
        let is_served = match argument {
            _ if self.desc(WEIGHTS).data_type() != DataType::S8 => is_float,
            _ if self.propagation != Propagation::ForwardInference || !self.cell.can_be_quantized() => false,
            SOURCE => matches!(data_type, DataType::U8 | DataType::S8),
            WEIGHTS | STATE_WEIGHTS | PROJECTION => data_type == DataType::S8,
            SOURCE_STATE | DESTINATION | DESTINATION_STATE => is_float || data_type == self.desc(SOURCE).data_type(),
            _ => is_float,
        };
        ensure_served!(is_served, "argument {} of this {:?} RNN cannot be {data_type:?}", argument.0, self.propagation);
        Ok(())
    }

    /// Checks each tensor, resolves its layout and declares it.
    fn declare(&self, planner: &mut Planner, stack: &mut Stack) -> Result<()> {
        let is_forward = self.propagation.is_forward();
        for (role, dims, is_required) in stack.shapes() {
            let (is_present, is_matrix) = (!self.desc(role).is_zero(), MATRICES.contains(&role));
            for argument in [role, gradient(role)].into_iter().take(if is_forward { 1 } else { 2 }) {
                let desc = self.desc(argument);
                if desc.is_zero() {
                    ensure!(!(is_required || is_matrix && is_present), "argument {} is missing", argument.0);
                    continue;
                }
                ensure!(desc.dims() == dims, "argument {} is {desc:?} instead of {dims:?}", argument.0);
                ensure!(is_present || ![PEEPHOLE, PROJECTION].contains(&role), "a gradient of absent weights");
                self.check_type(argument, desc.data_type())?;
                let desc = match desc.is_any() && is_matrix && argument == role {
                    true => stack.panels(desc, !is_forward)?,
                    false => resolved(desc, &MemoryDesc::plain(&dims, desc.data_type())?)?,
                };
                let is_result = RESULTS.contains(&role);
                let is_output = if is_forward { is_result } else { argument != role && !is_result };
                let tensor = match is_output {
                    true => planner.tensor_output(argument, &desc),
                    false => planner.tensor_input(argument, &desc),
                };
                if is_output {
                    planner.zero_padding(tensor.slot);
                } else if argument == role && !is_forward && !is_matrix && ![PEEPHOLE, ATTENTION].contains(&role) {
                    // The workspace has all that matters of it.
                    planner.ignore(tensor.slot);
                }
                stack.tensors.set(argument, tensor);
            }
        }
        let stray = self.tensors.iter().find(|(argument, desc)| !desc.is_zero() && !stack.has(*argument));
        ensure!(stray.is_none(), "{} takes no {stray:?}", self.cell.name());
        Ok(())
    }
}

impl Problem for Rnn {
    fn plan(&self, planner: &mut Planner) -> Result<Box<dyn Plan>> {
        let is_forward = self.propagation.is_forward();
        ensure!(is_forward || self.propagation == Propagation::Backward, "an RNN has no {:?}", self.propagation);
        planner.kind(Kind::Rnn, self.propagation);
        planner.accept([Feature::RnnQuantization]);
        planner.property(Property::Cell, self.cell.name());
        planner.property(Property::Direction, self.direction.name());
        planner.property(Property::Flags, usize::from(self.overwrites));
        let mut parameters = ("alg_kind_undef", 0.0, 0.0);
        if let Cell::Vanilla(activation) = self.cell {
            use EltwiseAlgorithm::{Logistic, Relu, Tanh};
            let is_known = matches!(activation.algorithm, Logistic | Relu | Tanh) && !activation.derive_from_result;
            ensure!(is_known, "{} is no activation of an RNN", activation.name());
            parameters = (activation.name(), activation.alpha.0, activation.beta.0);
        }
        planner.property(Property::Activation, parameters.0);
        planner.property(Property::Alpha, parameters.1);
        planner.property(Property::Beta, parameters.2);

        let mut stack = self.stack(planner)?;
        self.declare(planner, &mut stack)?;
        let Stack { layers, steps, batch, inputs, carried, hidden, outputs, .. } = stack;
        planner
            .problem_text(move || format!("l{layers}t{steps}mb{batch}sic{carried}slc{inputs}dhc{hidden}dic{outputs}"));
        let history = stack.history(planner, self.propagation)?;
        let plans = match is_forward {
            true => stack.forward(planner, history)?,
            false => stack.backward(planner, history, self.overwrites)?,
        };
        Ok(Box::new(plans))
    }
}
