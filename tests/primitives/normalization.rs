//! Batch, layer, group and local response normalisation.

use crate::rows::{FLOATS, Totals, fused, layout_near, shape};
use crate::support::*;
use dnnl::memory::DataType::*;
use dnnl::memory::{Argument, Attributes, Dims, Float, MemoryDesc, Propagation};
use dnnl::primitive::normalization::{Flags, LocalResponse, Neighbours, Normalization, Scope};
use dnnl::primitive::{Description, Descriptor, Primitive};
use std::collections::BTreeMap;
use std::sync::Arc;

const EPSILON: f32 = 0.25;

/// A problem, the box of elements that share statistics, and the axis of the channels.
struct Case {
    problem: Normalization,
    row: Vec<usize>,
    axis: usize,
}

impl Case {
    fn random(random: &mut Random, propagations: [Propagation; 2]) -> Self {
        let mut dims = shape(random, 2);
        let (last, mut flags) = (dims.len() - 1, random.below(8) as u32);
        let mut row = dims.clone();
        let (scope, axis) = match random.below(3) {
            0 => {
                (row[1], flags) = (1, flags | random.pick(&[0, 0, Flags::RELU, Flags::ADD_RELU]));
                (Scope::Batch { workspace: MemoryDesc::ZERO }, 1)
            }
            1 => {
                row[..last].fill(1);
                flags |= random.pick(&[0, Flags::RMS]);
                let statistics = if random.one_in(3) { random.layout(&dims[..last], F32) } else { MemoryDesc::ZERO };
                (Scope::Layer { statistics }, last)
            }
            _ => {
                let size = random.pick(&[1, 2, 3, 4, 10, 16, dims[1]]).min(dims[1]);
                (row[0], row[1], dims[1]) = (1, size, dims[1] / size * size);
                (Scope::Group(dims[1] / size), 1)
            }
        };
        let [from, to, of_parameters] = [0; 3].map(|_| random.pick(&FLOATS));
        let source = if random.one_in(2) { random.layout(&dims, from) } else { random.common_layout(&dims, from) };
        let [destination, diff_source] = [to, from].map(|each| layout_near(random, &source, each));
        let (propagation, flags, epsilon) = (random.pick(&propagations), Flags(flags), Float(EPSILON));
        let parameter_types = [of_parameters, F32];
        let problem =
            Normalization { scope, propagation, flags, epsilon, source, destination, diff_source, parameter_types };
        Self { problem, row, axis }
    }

    fn count(&self) -> f64 {
        self.row.iter().product::<usize>() as f64
    }

    fn sum(&self, term: impl FnMut(&[usize]) -> f64) -> Totals {
        Totals::sum(self.problem.source.dims(), &self.row, term)
    }

    /// Where the statistics of the element at `position` are.
    fn statistic(&self, position: &[usize]) -> Dims {
        match self.problem.scope {
            Scope::Batch { .. } => [position[1]].into_iter().collect(),
            Scope::Layer { .. } => position[..self.axis].iter().copied().collect(),
            Scope::Group(_) => [position[0], position[1] / self.row[1]].into_iter().collect(),
        }
    }

    /// The reverse of [`Self::statistic`].
    fn element(&self, statistic: &[usize]) -> Dims {
        let mut position: Dims = self.row.iter().map(|_| 0).collect();
        let first = usize::from(matches!(self.problem.scope, Scope::Batch { .. }));
        (first..).zip(statistic).for_each(|(axis, index)| position[axis] = index * self.row[axis]);
        position
    }
}

/// A primitive's own tensors. The outputs hold small numbers too, for a sum to read.
struct Tensors(BTreeMap<Argument, Tensor>);

impl Tensors {
    fn random(random: &mut Random, description: &Description, flags: Flags, offset: f64) -> Self {
        let own = description.inputs().chain(description.outputs()).filter(|argument| argument.0 < 512);
        let own = own.filter(|&argument| argument != Argument::MEAN || !flags.has(Flags::RMS));
        let tensor = |argument| {
            let value = |_: &[usize]| match argument {
                Argument::SOURCE | Argument::MEAN => offset + random.integer(-8..=8) / 2.0,
                Argument::VARIANCE => random.integer(1..=8),
                Argument::WORKSPACE => random.integer(0..=1),
                _ => random.integer(-4..=4) / 2.0,
            };
            (argument, Tensor::from_fn(description.desc(argument), value))
        };
        Self(own.map(tensor).collect())
    }

    fn execute(&self, descriptor: &Arc<Descriptor>, operands: &Operands) {
        execute(descriptor, operands.and(self.0.iter().map(|(argument, tensor)| (*argument, tensor))));
    }

    fn get(&self, argument: Argument, position: &[usize], absent: f64) -> f64 {
        self.0.get(&argument).map_or(absent, |tensor| tensor.get(position))
    }

    fn check(&self, argument: Argument, wanted: bool, tolerance: Tolerance, reference: impl FnMut(&[usize]) -> f64) {
        assert_eq!(self.0.contains_key(&argument), wanted, "{argument:?}");
        self.0.get(&argument).inspect(|tensor| tensor.assert_matches(tolerance, reference));
    }
}

#[test]
fn normalizations_match_their_definition() {
    sweep(120, |random, target| {
        let case = Case::random(random, [Propagation::ForwardTraining, Propagation::ForwardInference]);
        let (flags, attributes) = (case.problem.flags, fused(random, case.problem.source.dims()));
        let descriptor = plan(&case.problem, &attributes, target).unwrap();
        // A mean far from zero would show a variance that cancels.
        let (tensors, operands) =
            (Tensors::random(random, &descriptor, flags, 32.0), Operands::random(random, &descriptor));
        let previous = tensors.0[&Argument::DESTINATION].copy_at(Edge::End);
        tensors.execute(&descriptor, &operands);

        let (source, is_given) = (&tensors.0[&Argument::SOURCE], flags.has(Flags::GIVEN_STATISTICS));
        let means = case.sum(|at| if flags.has(Flags::RMS) { 0.0 } else { source.get(at) / case.count() });
        let variances = case.sum(|at| (source.get(at) - means.at(at)).powi(2) / case.count());
        let statistic = |argument, computed: &Totals, at: &[usize]| match is_given {
            true => tensors.get(argument, &case.statistic(at), 0.0),
            false => computed.at(at),
        };
        let normalized = |at: &[usize]| {
            let deviation = (statistic(Argument::VARIANCE, &variances, at) + f64::from(EPSILON)).sqrt();
            let value = (source.get(at) - statistic(Argument::MEAN, &means, at)) / deviation;
            let [scale, shift] = [(Argument::SCALE, 1.0), (Argument::SHIFT, 0.0)]
                .map(|(argument, absent)| tensors.get(argument, &[at[case.axis]], absent));
            value * scale + shift + tensors.get(Argument::SOURCE_1, at, 0.0)
        };
        let has_relu = flags.has(Flags::RELU | Flags::ADD_RELU);
        let tolerance = Tolerance::of(if attributes.post_ops.is_empty() && attributes.scales.iter().count() == 0 {
            1e-5
        } else {
            2e-4
        });
        tensors.check(Argument::DESTINATION, true, tolerance, |at| {
            let result = if has_relu { normalized(at).max(0.0) } else { normalized(at) };
            operands.finish(at, result * operands.scale(Argument::SOURCE, at), previous.get(at))
        });
        let is_training = case.problem.propagation == Propagation::ForwardTraining;
        tensors.check(Argument::WORKSPACE, has_relu && is_training, Tolerance::EXACT, |at| match normalized(at) {
            value if value.abs() < 1e-5 => tensors.get(Argument::WORKSPACE, at, 0.0),
            value => f64::from(value > 0.0),
        });
        for (argument, totals) in [(Argument::MEAN, &means), (Argument::VARIANCE, &variances)] {
            let wanted = (is_given || is_training) && !(argument == Argument::MEAN && flags.has(Flags::RMS));
            tensors.check(argument, wanted, Tolerance::of(5e-6), |at| statistic(argument, totals, &case.element(at)));
        }
    });
}

#[test]
fn normalization_gradients_match_their_definition() {
    sweep(90, |random, target| {
        let case = Case::random(random, [Propagation::Backward, Propagation::BackwardData]);
        let (flags, dims) = (case.problem.flags, case.problem.source.dims());
        let descriptor = plan(&case.problem, &Attributes::default(), target).unwrap();
        let tensors = Tensors::random(random, &descriptor, flags, 0.0);
        tensors.execute(&descriptor, &Operands::random(random, &descriptor));

        let statistic = |argument, at: &[usize]| tensors.get(argument, &case.statistic(at), 0.0);
        let deviation = |at: &[usize]| (statistic(Argument::VARIANCE, at) + f64::from(EPSILON)).sqrt();
        let normalized =
            |at: &[usize]| (tensors.get(Argument::SOURCE, at, 0.0) - statistic(Argument::MEAN, at)) / deviation(at);
        let passed =
            |at: &[usize]| tensors.get(Argument::DIFF_DESTINATION, at, 0.0) * tensors.get(Argument::WORKSPACE, at, 1.0);
        let scaled = |at: &[usize]| passed(at) * tensors.get(Argument::SCALE, &[at[case.axis]], 1.0);
        let through_mean = case.sum(|at| if flags.has(Flags::RMS) { 0.0 } else { scaled(at) / case.count() });
        let through_variance = case.sum(|at| scaled(at) * normalized(at) / case.count());
        tensors.check(Argument::DIFF_SOURCE, true, Tolerance::of(1e-5), |at| {
            let correction = through_mean.at(at) + normalized(at) * through_variance.at(at);
            (scaled(at) - if flags.has(Flags::GIVEN_STATISTICS) { 0.0 } else { correction }) / deviation(at)
        });
        tensors.check(Argument::DIFF_SOURCE_1, flags.has(Flags::ADD_RELU), Tolerance::EXACT, passed);
        let mut channel = dims.to_vec();
        let terms = dims.iter().product::<usize>() / std::mem::replace(&mut channel[case.axis], 1);
        for (argument, flag) in [(Argument::DIFF_SCALE, Flags::SCALE), (Argument::DIFF_SHIFT, Flags::SHIFT)] {
            let totals =
                Totals::sum(dims, &channel, |at| passed(at) * if flag == Flags::SCALE { normalized(at) } else { 1.0 });
            let wanted = flags.has(flag) && case.problem.propagation == Propagation::Backward;
            tensors.check(argument, wanted, Tolerance::of(4e-6 * (terms as f64).sqrt()), |at| {
                totals.at(&(0..dims.len()).map(|axis| if axis == case.axis { at[0] } else { 0 }).collect::<Dims>())
            });
        }
    });
}

/// The last vector of a row takes more registers than those that it is interleaved with.
#[test]
fn rows_of_every_length_have_a_kernel() {
    for target in targets().into_iter().filter(|target| target.threads == 1) {
        for length in (1..cases(150)).step_by(4) {
            let source = MemoryDesc::plain(&[13, 24, length], Bf16).unwrap();
            let problem = Normalization {
                scope: Scope::Batch { workspace: MemoryDesc::ZERO },
                propagation: Propagation::ForwardTraining,
                flags: Flags(Flags::SCALE),
                epsilon: Float(EPSILON),
                destination: source.with_type(F16),
                source,
                diff_source: MemoryDesc::ZERO,
                parameter_types: [F32; 2],
            };
            assert!(Primitive::new(plan(&problem, &Attributes::default(), target).unwrap()).is_ok(), "{length}");
        }
    }
}

#[test]
fn an_empty_batch_gives_the_parameters_gradients_of_zero() {
    sweep(12, |random, target| {
        let mut problem = Case::random(random, [Propagation::Backward; 2]).problem;
        let mut dims = problem.source.dims().to_vec();
        dims[0] = 0;
        problem.source = MemoryDesc::plain(&dims, F32).unwrap();
        (problem.destination, problem.diff_source) = (problem.source.clone(), problem.source.clone());
        problem.flags.0 |= Flags::SCALE | Flags::SHIFT;
        if let Scope::Layer { statistics } = &mut problem.scope {
            *statistics = MemoryDesc::ZERO;
        }
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let tensors = Tensors::random(random, &descriptor, problem.flags, 0.0);
        tensors.execute(&descriptor, &Operands::random(random, &descriptor));
        for argument in [Argument::DIFF_SCALE, Argument::DIFF_SHIFT] {
            tensors.check(argument, true, Tolerance::EXACT, |_| 0.0);
        }
    });
}

#[test]
fn local_responses_and_their_gradients_match_their_definition() {
    sweep(30, |random, target| {
        let neighbours = random.pick(&[Neighbours::AcrossChannels, Neighbours::WithinChannel]);
        let mut dims =
            vec![random.size(1..=3), random.size(1..=if neighbours == Neighbours::AcrossChannels { 40 } else { 9 })];
        let spatial = random.size(0..=3);
        dims.extend((0..spatial).map(|_| random.size(1..=[0, 70, 9, 4][spatial])));
        let data_type = random.pick(&FLOATS);
        let source = random.layout(&dims, data_type);
        let [destination, diff_source] = [0; 2].map(|_| layout_near(random, &source, data_type));
        let propagation = random.pick(&[Propagation::ForwardTraining, Propagation::BackwardData]);
        let (size, beta) = (random.pick(&[1, 3, 4, 5, 5, 17]), random.pick(&[0.75, 0.75, 1.0, 0.6]));
        let [alpha, beta, shift] = [0.5, beta, 2.0].map(Float);
        let problem =
            LocalResponse { propagation, neighbours, size, alpha, beta, shift, source, destination, diff_source };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let tensors = Tensors::random(random, &descriptor, Flags(0), 0.0);
        tensors.execute(&descriptor, &Operands::random(random, &descriptor));

        let axes = if neighbours == Neighbours::AcrossChannels { 1..2 } else { 2..dims.len() };
        let (weight, beta) = (0.5 / (size as f64).powi(axes.len() as i32), f64::from(beta.0));
        let around = |at: &[usize], term: &dyn Fn(&[usize]) -> f64| -> f64 {
            let reach = |axis| if axes.contains(&axis) { (size - 1) / 2 } else { 0 };
            let first: Dims = (0..at.len()).map(|axis| at[axis].saturating_sub(reach(axis))).collect();
            let window: Dims =
                (0..at.len()).map(|axis| dims[axis].min(at[axis] + reach(axis) + 1) - first[axis]).collect();
            positions(&window)
                .map(|tap| term(&tap.iter().zip(&first).map(|(tap, first)| tap + first).collect::<Dims>()))
                .sum()
        };
        let source = |at: &[usize]| tensors.get(Argument::SOURCE, at, 0.0);
        let bases = Totals::sum(&dims, &vec![1; dims.len()], |at| 2.0 + weight * around(at, &|at| source(at).powi(2)));
        let tolerance = Tolerance::of(2e-6);
        tensors.check(Argument::DESTINATION, propagation.is_forward(), tolerance, |at| {
            source(at) * bases.at(at).powf(-beta)
        });
        let direct = |at: &[usize]| tensors.get(Argument::DIFF_DESTINATION, at, 0.0) * bases.at(at).powf(-beta);
        tensors.check(Argument::DIFF_SOURCE, !propagation.is_forward(), tolerance, |at| {
            direct(at) - 2.0 * beta * weight * source(at) * around(at, &|at| direct(at) * source(at) / bases.at(at))
        });
    });
}
