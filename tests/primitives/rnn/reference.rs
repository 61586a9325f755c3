//! The formulas of each cell in f64. Gradients come from a tape of the forward pass, not from formulas of their own.

use crate::support::{Tensor, formulas, positions};
use dnnl::memory::{Argument, Attributes, DataType, EltwiseAlgorithm, RnnWeightsQuantization};
use dnnl::primitive::rnn::*;
use std::collections::HashMap;

/// A place on the tape.
type Node = usize;
const ZERO: Node = 0;
const ONE: Node = 1;

pub struct Reference<'a> {
    problem: &'a Rnn,
    attributes: &'a Attributes,
    /// Each value, and its slope in those that it came from.
    tape: Vec<(f64, Vec<(Node, f64)>)>,
    /// In row-major order.
    pub nodes: HashMap<Argument, Vec<Node>>,
    /// Some state was so close to a tie that either rounding is right.
    pub has_tie: bool,
}

pub fn flat(dims: &[usize], position: &[usize]) -> usize {
    dims.iter().zip(position).fold(0, |flat, (dim, index)| flat * dim + index)
}

pub fn weight_scale(scales: &Option<RnnWeightsQuantization>, dims: &[usize], position: &[usize]) -> f64 {
    scales.as_ref().map_or(1.0, |scales| {
        let axes = (0..dims.len()).filter(|axis| scales.mask >> axis & 1 == 1);
        scales.scales[axes.fold(0, |flat, axis| flat * dims[axis] + position[axis])].0.into()
    })
}

impl<'a> Reference<'a> {
    pub fn new(problem: &'a Rnn, attributes: &'a Attributes, inputs: &[(Argument, Tensor)]) -> Self {
        let tape = vec![(0.0, Vec::new()), (1.0, Vec::new())];
        let mut this = Self { problem, attributes, tape, nodes: HashMap::new(), has_tie: false };
        let (scale, shift) = this.coding();
        for (argument, tensor) in inputs {
            let (dims, is_integer) = (tensor.desc.dims(), tensor.desc.data_type().is_integer());
            let nodes = positions(dims).map(|at| {
                let value = match *argument {
                    PROJECTION => tensor.get(&at) / weight_scale(&attributes.rnn_projection, dims, &at),
                    WEIGHTS | STATE_WEIGHTS => tensor.get(&at) / weight_scale(&attributes.rnn_weights, dims, &at),
                    _ if is_integer => (tensor.get(&at) - shift) / scale,
                    _ => tensor.get(&at),
                };
                this.push(value, Vec::new())
            });
            let nodes = nodes.collect();
            this.nodes.insert(*argument, nodes);
        }
        this.run();
        this
    }

    pub fn coding(&self) -> (f64, f64) {
        self.attributes.rnn_data.map_or((1.0, 0.0), |data| (data.scale.0.into(), data.shift.0.into()))
    }

    pub fn value(&self, node: Node) -> f64 {
        self.tape[node].0
    }

    /// The slope in every node of the sum of `seeds`, which are nodes with weights.
    pub fn slopes(&self, seeds: impl Iterator<Item = (Node, f64)>) -> Vec<f64> {
        let mut slopes = vec![0.0; self.tape.len()];
        seeds.for_each(|(node, weight)| slopes[node] += weight);
        for (node, (_, parents)) in self.tape.iter().enumerate().rev() {
            parents.iter().for_each(|&(parent, slope)| slopes[parent] += slope * slopes[node]);
        }
        slopes
    }

    fn push(&mut self, value: f64, parents: Vec<(Node, f64)>) -> Node {
        self.tape.push((value, parents));
        self.tape.len() - 1
    }

    fn dims(&self, argument: Argument) -> &'a [usize] {
        self.problem.tensors.get(argument).map_or(&[], |desc| desc.dims())
    }

    fn at(&self, argument: Argument, position: &[usize]) -> Node {
        self.nodes.get(&argument).map_or(ZERO, |nodes| nodes[flat(self.dims(argument), position)])
    }

    fn dot(&mut self, pairs: &[(Node, Node)]) -> Node {
        let value = pairs.iter().map(|&(left, right)| self.value(left) * self.value(right)).sum();
        let parents = pairs.iter().flat_map(|&(left, right)| [(left, self.value(right)), (right, self.value(left))]);
        self.push(value, parents.collect())
    }

    fn complement(&mut self, node: Node) -> Node {
        self.push(1.0 - self.value(node), vec![(node, -1.0)])
    }

    fn activate(&mut self, algorithm: EltwiseAlgorithm, alpha: f32, pairs: &[(Node, Node)]) -> Node {
        let sum = self.dot(pairs);
        let value = formulas::eltwise(&dnnl::memory::Eltwise::new(algorithm, alpha, 0.0), self.value(sum));
        let slope = match algorithm {
            EltwiseAlgorithm::Tanh => 1.0 - value * value,
            EltwiseAlgorithm::Logistic => value * (1.0 - value),
            _ if self.value(sum) > 0.0 => 1.0,
            _ => alpha.into(),
        };
        self.push(value, vec![(sum, slope)])
    }

    /// The nearest value that a quantized state can have.
    fn state(&mut self, node: Node) -> Node {
        let lowest = match self.problem.tensors.get(SOURCE).unwrap().data_type() {
            DataType::U8 => 0.0,
            DataType::S8 => -128.0,
            _ => return node,
        };
        let (scale, shift) = self.coding();
        let code = (self.value(node) * scale + shift).clamp(lowest, lowest + 255.0);
        self.has_tie |= (code - code.floor() - 0.5).abs() < 3e-4;
        self.push((code.round() - shift) / scale, Vec::new())
    }

    /// The terms of `vector` times a column of weights, whose position lacks axis 2.
    fn terms(&self, vector: &[Node], weights: Argument, column: &[usize]) -> Vec<(Node, Node)> {
        let mut position = [&column[..2], &[0], &column[2..]].concat();
        let term = |(index, &node): (usize, &Node)| {
            position[2] = index;
            (node, self.at(weights, &position))
        };
        vector.iter().enumerate().map(term).collect()
    }

    fn step(
        &mut self,
        [layer, way]: [usize; 2],
        input: &[Node],
        state: &[Node],
        cells: &mut [Node],
        attention: Node,
    ) -> Vec<Node> {
        use EltwiseAlgorithm::{Logistic, Tanh};
        let sum = |this: &Self, state: &[Node], gate: usize, channel: usize| {
            let column = [layer, way, gate, channel];
            let bias = vec![(this.at(BIAS, &column), ONE)];
            [this.terms(input, WEIGHTS, &column), this.terms(state, STATE_WEIGHTS, &column), bias].concat()
        };
        let channels = 0..cells.len();
        let mut output = Vec::new();
        match self.problem.cell {
            Cell::Vanilla(function) => output.extend(
                channels
                    .map(|channel| self.activate(function.algorithm, function.alpha.0, &sum(self, state, 0, channel))),
            ),
            Cell::Lstm => {
                for (channel, cell) in cells.iter_mut().enumerate() {
                    let gate = |this: &mut Self, gate: usize, peephole: usize, cell: Node| {
                        let seen = vec![(this.at(PEEPHOLE, &[layer, way, peephole, channel]), cell)];
                        this.activate(Logistic, 0.0, &[sum(this, state, gate, channel), seen].concat())
                    };
                    let (admit, forget) = (gate(self, 0, 0, *cell), gate(self, 1, 1, *cell));
                    let candidate = self.activate(Tanh, 0.0, &sum(self, state, 2, channel));
                    *cell = self.dot(&[(admit, candidate), (forget, *cell)]);
                    let factors = (gate(self, 3, 2, *cell), self.activate(Tanh, 0.0, &[(*cell, ONE)]));
                    output.push(self.dot(&[factors]));
                }
                if let Some(&outputs) = self.dims(PROJECTION).last() {
                    let inner: Vec<Node> = output.drain(..).map(|node| self.state(node)).collect();
                    output.extend(
                        (0..outputs).map(|channel| self.dot(&self.terms(&inner, PROJECTION, &[layer, way, channel]))),
                    );
                }
            }
            Cell::Gru { is_linear, .. } => {
                let resets: Vec<Node> = channels
                    .clone()
                    .map(|channel| self.activate(Logistic, 0.0, &sum(self, state, 1, channel)))
                    .collect();
                let mut reset_state = Vec::new();
                for (&reset, &state) in resets.iter().zip(state).filter(|_| !is_linear) {
                    let product = self.dot(&[(reset, state)]);
                    reset_state.push(self.state(product));
                }
                for channel in channels {
                    let mut terms = sum(self, &reset_state, 2, channel);
                    if is_linear {
                        let mut linear = self.terms(state, STATE_WEIGHTS, &[layer, way, 2, channel]);
                        linear.push((self.at(BIAS, &[layer, way, 3, channel]), ONE));
                        terms.push((resets[channel], self.dot(&linear)));
                    }
                    let factors =
                        (self.activate(Logistic, 0.0, &sum(self, state, 0, channel)), self.complement(attention));
                    let update = self.dot(&[factors]);
                    let fresh = (self.complement(update), self.activate(Tanh, 0.0, &terms));
                    output.push(self.dot(&[(update, state[channel]), fresh]));
                }
            }
        }
        output.into_iter().map(|node| self.state(node)).collect()
    }

    fn run(&mut self) {
        let (&[steps, batch, inputs], &[layers, ways, carried, _, hidden]) =
            (self.dims(SOURCE), self.dims(STATE_WEIGHTS))
        else {
            panic!("the problem is not valid")
        };
        let read = |this: &Self, argument, start: &[usize], count: usize| -> Vec<Node> {
            (0..count).map(|channel| this.at(argument, &[start, &[channel]].concat())).collect()
        };
        let first = |index| read(self, SOURCE, &[index / batch, index % batch], inputs);
        let mut sequences = vec![(0..steps * batch).map(first).collect::<Vec<_>>(); ways];
        let (mut last_states, mut last_cells) = (Vec::new(), Vec::new());
        for position in positions(&[layers, ways, batch]) {
            let (layer, way, row) = (position[0], position[1], position[2]);
            let mut state: Vec<Node> =
                read(self, SOURCE_STATE, &position, carried).into_iter().map(|node| self.state(node)).collect();
            let mut cells = read(self, SOURCE_CELL, &position, hidden);
            for turn in 0..steps {
                let step =
                    if way == 1 || self.problem.direction == Direction::RightToLeft { steps - 1 - turn } else { turn };
                let (item, attention) = (&mut sequences[way][step * batch + row], self.at(ATTENTION, &[step, row, 0]));
                state = self.step([layer, way], item, &state, &mut cells, attention);
                item.clone_from(&state);
            }
            last_states.extend(state);
            last_cells.extend(cells);
        }
        let joined = (0..steps * batch).flat_map(|index| match self.problem.direction {
            Direction::Summed => (sequences[0][index].iter().zip(&sequences[1][index]))
                .map(|(&left, &right)| self.dot(&[(left, ONE), (right, ONE)]))
                .collect(),
            _ => sequences.iter().flat_map(|sequence| sequence[index].clone()).collect::<Vec<_>>(),
        });
        let results =
            [(DESTINATION, joined.collect()), (DESTINATION_STATE, last_states), (DESTINATION_CELL, last_cells)];
        self.nodes.extend(results);
    }
}
