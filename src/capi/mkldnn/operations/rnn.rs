//! Recurrent layers. The core has a tensor for each of an LSTM's two states, which MKL-DNN keeps in one.

use super::super::recipe::Extras;
use super::*;
use crate::capi::target;
use crate::memory::{
    Argument, DataType, Eltwise, EltwiseAlgorithm, MemoryDesc, PerArgument, Propagation, RnnDataQuantization,
};
use crate::primitive::Descriptor;
use crate::primitive::elementwise::EltwiseForward;
use crate::primitive::rnn::{self, Cell, Rnn, gradient};

/// The tensors in the order of the descriptor: the core's argument, that of the cell state within it, the roles of the
/// tensor and its gradient, and the format for `any`.
const TENSORS: [(Argument, Option<Argument>, [Role; 2], Format); 7] = {
    let (source, weights) = ([Role::Source, Role::DiffSource], [Role::Weights, Role::DiffWeights]);
    let destination = [Role::Destination, Role::DiffDestination];
    [
        (rnn::SOURCE, None, source, Format::mkldnn_tnc),
        (rnn::SOURCE_STATE, Some(rnn::SOURCE_CELL), source, Format::mkldnn_ldsnc),
        (rnn::WEIGHTS, None, weights, Format::mkldnn_ldigo),
        (rnn::STATE_WEIGHTS, None, weights, Format::mkldnn_ldigo),
        (rnn::BIAS, None, weights, Format::mkldnn_ldgo),
        (rnn::DESTINATION, None, destination, Format::mkldnn_tnc),
        (rnn::DESTINATION_STATE, Some(rnn::DESTINATION_CELL), destination, Format::mkldnn_ldsnc),
    ]
};

impl mkldnn_rnn_cell_desc_t {
    pub(in super::super) fn to_core(self) -> Result<Cell> {
        use Algorithm as A;
        Ok(match self.cell_kind {
            A::mkldnn_vanilla_rnn => {
                let known = [A::mkldnn_eltwise_relu, A::mkldnn_eltwise_tanh, A::mkldnn_eltwise_logistic];
                self.activation_kind.ensure_one_of(&known)?;
                Cell::Vanilla(self.activation_kind.eltwise(self.alpha, 0.0)?)
            }
            A::mkldnn_vanilla_lstm => Cell::Lstm,
            A::mkldnn_vanilla_gru => Cell::Gru { is_linear: false, has_attention: false },
            A::mkldnn_gru_linear_before_reset => Cell::Gru { is_linear: true, has_attention: false },
            other => return Err(invalid!("{:#x} is not a kind of cell", other.0)),
        })
    }

    pub(in super::super) fn states(self) -> Result<usize> {
        Ok(if self.to_core()? == Cell::Lstm { 2 } else { 1 })
    }
}

/// The core's tensors, as they are gathered.
#[derive(Default)]
struct Gathered {
    tensors: PerArgument<MemoryDesc>,
    places: Vec<(Argument, Place)>,
    /// The channels of a cell state. The hidden state beside it may have more.
    cell_channels: usize,
    /// The floats that the core writes for a cell state of u8, and that state.
    quantized_cell: Option<[Operand; 2]>,
}

/// Plans `to = scale * from + shift`.
fn convert(recipe: &mut Recipe, [from, to]: [Operand; 2], scale: f32, shift: f32) -> Result<()> {
    let (propagation, function) = (Propagation::ForwardInference, Eltwise::new(EltwiseAlgorithm::Linear, scale, shift));
    let problem = EltwiseForward { propagation, function, source: from.desc, destination: to.desc };
    recipe.aside(&problem, Extras::default(), &[(Argument::SOURCE, from.place), (Argument::DESTINATION, to.place)])
}

impl Gathered {
    fn add(&mut self, argument: Argument, Operand { place, desc }: Operand) {
        self.tensors.set(argument, desc);
        self.places.push((argument, place));
    }

    /// Adds each of the states in one tensor under its own argument.
    fn add_states(&mut self, recipe: &mut Recipe, arguments: &[Argument], whole: Operand) -> Result<()> {
        let &[layers, directions, states, batch, channels] = whole.desc.dims() else {
            return Err(invalid!("the states {:?} do not have five axes", whole.desc));
        };
        ensure!(states == arguments.len(), "this cell has {} states, not {states}", arguments.len());
        for (state, &argument) in arguments.iter().enumerate() {
            let channels = if state == 0 { channels } else { channels.min(self.cell_channels) };
            let part = whole.desc.submemory(&[layers, directions, 1, batch, channels], &[0, 0, state, 0, 0])?;
            let mut part = Operand { place: whole.place, desc: part.select_axes(&[0, 1, 3, 4].map(Some))? };
            if state == 1 && part.desc.data_type() == DataType::U8 {
                let floats = recipe.temporary(MemoryDesc::plain(part.desc.dims(), DataType::F32)?);
                let bytes = std::mem::replace(&mut part, floats.clone());
                let (scale, shift) = RnnDataQuantization::scale_and_shift(recipe.attributes.rnn_data);
                match argument {
                    rnn::SOURCE_CELL => convert(recipe, [bytes, floats], scale.recip(), -shift / scale)?,
                    _ => self.quantized_cell = Some([floats, bytes]),
                }
            }
            self.add(argument, part);
        }
        Ok(())
    }
}

impl mkldnn_rnn_desc_t {
    /// Declares the tensors, and gives the problem. `matrices` stand in for weights whose format is `any`.
    fn gather(&self, recipe: &mut Recipe, matrices: [Desc; 2]) -> Result<(Rnn, Gathered)> {
        let propagation = self.prop_kind.forward_or(&[Propagation::Backward])?;
        let [weights, state_weights] = &matrices;
        let forward = [
            &self.src_layer_desc,
            &self.src_iter_desc,
            weights,
            state_weights,
            &self.bias_desc,
            &self.dst_layer_desc,
            &self.dst_iter_desc,
        ];
        let backward = [
            &self.diff_src_layer_desc,
            &self.diff_src_iter_desc,
            &self.diff_weights_layer_desc,
            &self.diff_weights_iter_desc,
            &self.diff_bias_desc,
            &self.diff_dst_layer_desc,
            &self.diff_dst_iter_desc,
        ];
        let cell_channels = weights.shape()?.last().copied().unwrap_or(0);
        let (mut gathered, states) = (Gathered { cell_channels, ..Gathered::default() }, self.cell_desc.states()?);
        for (pass, descs) in
            [forward, backward].into_iter().enumerate().take(if propagation.is_forward() { 1 } else { 2 })
        {
            for (desc, (argument, cell, roles, format)) in descs.into_iter().zip(TENSORS) {
                let is_result = roles[0] == Role::Destination;
                let is_output = if propagation.is_forward() { is_result } else { pass == 1 && !is_result };
                let (desc, own) = (desc.or_format(Some(format))?, |of| if pass == 1 { gradient(of) } else { of });
                let operand = Operand { desc: desc.to_core()?, place: recipe.place(roles[pass], &desc, is_output)? };
                match cell {
                    _ if operand.desc.is_zero() => {}
                    Some(cell) => gathered.add_states(recipe, &[own(argument), own(cell)][..states], operand)?,
                    None => gathered.add(own(argument), operand),
                }
            }
        }
        let (cell, direction, tensors) =
            (self.cell_desc.to_core()?, self.direction.try_into()?, gathered.tensors.clone());
        Ok((Rnn { propagation, cell, direction, tensors, overwrites: false }, gathered))
    }

    /// The weights with `any` resolved. For inference they get the core's own panels, as `mkldnn_blocked`.
    fn matrices(&self, extras: &Extras, recipe: &Recipe) -> Result<[Desc; 2]> {
        let format = if self.prop_kind.is_forward() { Format::mkldnn_ldigo } else { Format::mkldnn_ldgoi };
        let given = [(rnn::WEIGHTS, self.weights_layer_desc), (rnn::STATE_WEIGHTS, self.weights_iter_desc)];
        let mut matrices = [given[0].1.or_format(Some(format))?, given[1].1.or_format(Some(format))?];
        let takes_panels = self.prop_kind == mkldnn_prop_kind_t::mkldnn_forward_inference && !recipe.avoids_padding;
        if takes_panels && given.iter().any(|pair| pair.1.is_any()) {
            let mut problem = self.gather(&mut Recipe::default(), matrices)?.0;
            for (argument, desc) in given {
                problem.tensors.set(argument, desc.to_core()?);
            }
            let chosen = Descriptor::new(&problem, &extras.attributes, target()?)?;
            for (matrix, (argument, _)) in matrices.iter_mut().zip(given).filter(|pair| pair.1.1.is_any()) {
                *matrix = Desc::describing(chosen.desc(argument), Format::mkldnn_blocked)?;
            }
        }
        Ok(matrices)
    }
}

impl Operation for mkldnn_rnn_desc_t {
    fn translate(&self, recipe: &mut Recipe) -> Result<()> {
        let mut extras = recipe.all_extras(&MemoryDesc::ZERO)?;
        let given = &recipe.attributes;
        (extras.attributes.rnn_data, extras.attributes.rnn_weights) = (given.rnn_data, given.rnn_weights.clone());
        let (problem, gathered) = self.gather(recipe, self.matrices(&extras, recipe)?)?;
        recipe.step(&problem, extras, &gathered.places)?;
        recipe.workspace(self.prop_kind.is_forward())?;
        let (scale, shift) = RnnDataQuantization::scale_and_shift(recipe.attributes.rnn_data);
        gathered.quantized_cell.map_or(Ok(()), |operands| convert(recipe, operands, scale, shift))
    }
}
