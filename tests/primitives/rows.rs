//! Softmax, reductions and backward PReLU.

use crate::support::*;
use dnnl::kernel::reduce::{Axis, Cover, Outline};
use dnnl::memory::DataType::*;
use dnnl::memory::{Argument, Attributes, DataType, Dims, Float, MemoryDesc, Propagation, Quantization};
use dnnl::primitive::prelu::PreluBackward;
use dnnl::primitive::reduction::{Reduction, ReductionAlgorithm};
use dnnl::primitive::softmax::{SoftmaxAlgorithm, SoftmaxBackward, SoftmaxForward};
use dnnl::runtime::{Isa, Target};
use std::collections::HashMap;

pub const FLOATS: [DataType; 4] = [F32, F32, Bf16, F16];

/// Axes that are short, about a vector long, or long. A few shapes have work enough for several threads.
pub fn shape(random: &mut Random, least_rank: usize) -> Vec<usize> {
    let mut room = if random.one_in(8) { 60_000 } else { 2_500 };
    let mut dims: Vec<usize> = (0..random.size(least_rank..=4)).map(|_| 0).collect();
    let rank = dims.len();
    for (axis, dim) in dims.iter_mut().enumerate() {
        let choices = [random.size(1..=5), random.size(1..=40), 8 * random.size(1..=8), random.size(1..=room)];
        *dim = if axis + 1 == rank && room > 2_500 { room - random.below(9) } else { random.pick(&choices).min(room) };
        room /= *dim;
    }
    random.shuffle(&mut dims);
    dims
}

/// `model`'s layout as a rule, and sometimes any other.
pub fn layout_near(random: &mut Random, model: &MemoryDesc, data_type: DataType) -> MemoryDesc {
    match random.below(6) {
        0 => random.layout(model.dims(), data_type),
        1 => model.with_type(data_type),
        _ => MemoryDesc::any(model.dims(), data_type).unwrap(),
    }
}

/// What `term` adds up to over each box of `row` elements.
pub struct Totals(Dims, HashMap<Dims, f64>);

impl Totals {
    pub fn fold(dims: &[usize], row: &[usize], start: f64, mut step: impl FnMut(f64, &[usize]) -> f64) -> Self {
        let mut totals = Self(row.iter().copied().collect(), HashMap::new());
        for position in positions(dims) {
            let total = totals.1.entry(totals.key(&position)).or_insert(start);
            *total = step(*total, &position);
        }
        totals
    }

    pub fn sum(dims: &[usize], row: &[usize], mut term: impl FnMut(&[usize]) -> f64) -> Self {
        Self::fold(dims, row, 0.0, |total, position| total + term(position))
    }

    fn key(&self, position: &[usize]) -> Dims {
        position.iter().zip(&self.0).map(|(index, size)| index / size).collect()
    }

    /// The total of the box that holds `position`.
    pub fn at(&self, position: &[usize]) -> f64 {
        self.1[&self.key(position)]
    }
}

fn along(dims: &[usize], axis: usize) -> Vec<usize> {
    (0..dims.len()).map(|each| if each == axis { dims[axis] } else { 1 }).collect()
}

/// Dimensions with some axes reduced to one element, and the box that is reduced.
fn reduce_some(random: &mut Random, dims: &[usize]) -> (Vec<usize>, Vec<usize>) {
    dims.iter().map(|&dim| if random.one_in(2) { (dim, 1) } else { (1, dim) }).unzip()
}

/// Sometimes scales and post-ops, and sometimes the many slices that determinism takes.
pub fn fused(random: &mut Random, dims: &[usize]) -> Attributes {
    let mut attributes = Attributes { deterministic: random.one_in(4), ..Attributes::default() };
    if random.one_in(3) {
        attributes.post_ops = Chain { exact_input: false, ..Chain::ALL }.random(random, dims);
        for of in [Argument::SOURCE, Argument::DESTINATION].into_iter().filter(|_| random.one_in(2)) {
            attributes.scales.set(of, Quantization::new(0, F32));
        }
    }
    attributes
}

fn check_softmax(
    random: &mut Random,
    target: Target,
    problem: &SoftmaxForward,
    attributes: &Attributes,
    source: &Tensor,
) {
    let descriptor = plan(problem, attributes, target).unwrap();
    let (operands, dims) = (Operands::random(random, &descriptor), source.desc.dims());
    let previous = Tensor::from_fn(descriptor.desc(Argument::DESTINATION), |_| random.integer(0..=3));
    let is_in_place = previous.desc == source.desc && attributes.post_ops.is_empty() && random.one_in(2);
    let destination = if is_in_place { source } else { &previous }.copy_at(Edge::End);
    let input = if is_in_place { &destination } else { source };
    execute(&descriptor, operands.and([(Argument::SOURCE, input), (Argument::DESTINATION, &destination)]));
    let row = along(dims, problem.axis);
    let greatest = Totals::fold(dims, &row, f64::NEG_INFINITY, |greatest, at| greatest.max(source.get(at)));
    let totals = Totals::sum(dims, &row, |at| (source.get(at) - greatest.at(at)).exp());
    let is_plain = problem.algorithm == SoftmaxAlgorithm::Plain;
    let tolerance = match attributes.post_ops.is_empty() {
        true => Tolerance { absolute: if is_plain { 1e-30 } else { 1e-5 }, relative: 3e-6 },
        false => Tolerance::of(1e-4),
    };
    destination.assert_matches(tolerance, |at| {
        let logarithm = source.get(at) - greatest.at(at) - totals.at(at).ln();
        let result = if is_plain { logarithm.exp() } else { logarithm };
        operands.finish(at, result * operands.scale(Argument::SOURCE, at), previous.get(at))
    });
}

const SOFTMAXES: [SoftmaxAlgorithm; 2] = [SoftmaxAlgorithm::Plain, SoftmaxAlgorithm::Logarithm];

fn softmax(algorithm: SoftmaxAlgorithm, axis: usize, source: &MemoryDesc, destination: MemoryDesc) -> SoftmaxForward {
    SoftmaxForward { propagation: Propagation::ForwardInference, algorithm, axis, source: source.clone(), destination }
}

#[test]
fn softmax_matches_its_definition() {
    sweep(90, |random, target| {
        let (dims, types) = (shape(random, 1), [F32, F32, F32, Bf16, F16, S8, U8, F8E4M3]);
        let [from, to] = [random.pick(&types), random.pick(&types)];
        let (desc, offset) = (random.layout(&dims, from), random.pick(&[0.0, 100.0, -100.0]));
        let source = Tensor::from_fn(&desc, |_| offset + random.real(-6.0, 6.0));
        let problem = softmax(random.pick(&SOFTMAXES), random.below(dims.len()), &desc, layout_near(random, &desc, to));
        let attributes = fused(random, &dims);
        check_softmax(random, target, &problem, &attributes, &source);
    });
}

#[test]
fn softmax_gives_zero_for_masked_elements_and_spreads_nan() {
    sweep(12, |random, target| {
        let desc = MemoryDesc::plain(&[random.size(2..=40), random.size(2..=40)], F32).unwrap();
        let mut source = Tensor::from_fn(&desc, |_| random.pick(&[f64::NEG_INFINITY, -1e30, 0.5, 2.0]));
        source.set(&[1, 1], f64::NAN);
        let problem = softmax(random.pick(&SOFTMAXES), random.below(2), &desc, desc.clone());
        check_softmax(random, target, &problem, &Attributes::default(), &source);
    });
}

#[test]
fn softmax_gradients_match_their_definition() {
    sweep(45, |random, target| {
        let (dims, data_type, algorithm) = (shape(random, 1), random.pick(&FLOATS), random.pick(&SOFTMAXES));
        let (destination, axis) = (random.layout(&dims, data_type), random.below(dims.len()));
        let [diff_source, diff_destination] = [F32, data_type].map(|each| layout_near(random, &destination, each));
        let problem = SoftmaxBackward { algorithm, axis, destination, diff_source, diff_destination };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let result = Tensor::from_fn(&problem.destination, |_| random.integer(-8..=0) / 4.0);
        let incoming = Tensor::from_fn(descriptor.desc(Argument::DIFF_DESTINATION), |_| random.integer(-3..=3));
        let outgoing = Tensor::new(descriptor.desc(Argument::DIFF_SOURCE));
        let arguments = [Argument::DESTINATION, Argument::DIFF_DESTINATION, Argument::DIFF_SOURCE];
        execute(&descriptor, arguments.into_iter().zip([&result, &incoming, &outgoing]));
        let is_plain = algorithm == SoftmaxAlgorithm::Plain;
        let totals = Totals::sum(&dims, &along(&dims, axis), |at| {
            incoming.get(at) * if is_plain { result.get(at) } else { 1.0 }
        });
        outgoing.assert_matches(Tolerance::of(if is_plain { 0.0 } else { 3e-6 }), |at| match is_plain {
            true => result.get(at) * (incoming.get(at) - totals.at(at)),
            false => incoming.get(at) - result.get(at).exp() * totals.at(at),
        });
    });
}

#[test]
fn prelu_gradients_are_exact_for_every_broadcast() {
    sweep(90, |random, target| {
        let (dims, [data_type, slope_type]) =
            (shape(random, 1), [0; 2].map(|_| random.pick(&[F32, F32, Bf16, F16, S8])));
        let (kept, row) = reduce_some(random, &dims);
        let source = random.layout(&dims, data_type);
        let slopes = if random.one_in(2) {
            random.layout(&kept, slope_type)
        } else {
            MemoryDesc::any(&kept, slope_type).unwrap()
        };
        let [diff_source, diff_destination] = [F32, data_type].map(|each| layout_near(random, &source, each));
        let diff_slopes = MemoryDesc::any(&kept, random.pick(&FLOATS)).unwrap();
        let problem = PreluBackward { source, slopes, diff_source, diff_slopes, diff_destination };
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let inputs = [Argument::SOURCE, Argument::WEIGHTS, Argument::DIFF_DESTINATION];
        let outputs = [Argument::DIFF_SOURCE, Argument::DIFF_WEIGHTS];
        let [source, slopes, incoming] =
            inputs.map(|each| Tensor::from_fn(descriptor.desc(each), |_| random.integer(-4..=4)));
        let [outgoing, diff_slopes] = outputs.map(|each| Tensor::new(descriptor.desc(each)));
        execute(
            &descriptor,
            inputs.into_iter().chain(outputs).zip([&source, &slopes, &incoming, &outgoing, &diff_slopes]),
        );
        let slope = |at: &[usize]| if source.get(at) > 0.0 { 1.0 } else { slopes.broadcast(at) };
        outgoing.assert_matches(Tolerance::EXACT, |at| incoming.get(at) * slope(at));
        let totals = Totals::sum(&dims, &row, |at| source.get(at).min(0.0) * incoming.get(at));
        diff_slopes.assert_matches(Tolerance::EXACT, |at| totals.at(at));
    });
}

#[test]
fn reductions_match_their_definitions() {
    use ReductionAlgorithm::*;
    sweep(150, |random, target| {
        let all = [Maximum, Minimum, Sum, Sum, Product, Mean, NormAtLeast, NormPlus, PowersAtLeast, PowersPlus];
        let (dims, algorithm, power) = (shape(random, 1), random.pick(&all), random.pick(&[1.0, 2.0, 2.0, 3.0, 1.3]));
        let (kept, row) = reduce_some(random, &dims);
        let [from, to] = [random.pick(&[F32, F32, Bf16, F16, S8, U8]), random.pick(&[F32, F32, Bf16, S32, S8])];
        let destination = if random.one_in(2) { random.layout(&kept, to) } else { MemoryDesc::any(&kept, to).unwrap() };
        let source = random.layout(&dims, from);
        let problem = Reduction { algorithm, source, destination, power: Float(power), epsilon: Float(2.5) };
        let is_exact = matches!(algorithm, Maximum | Minimum | Sum | Product);
        let post_ops = if is_exact && random.one_in(2) { Chain::ALL.random(random, &kept) } else { Vec::new() };
        let tolerance = Tolerance::of(if is_exact && post_ops.is_empty() { 0.0 } else { 3e-5 });
        let descriptor = plan(&problem, &Attributes { post_ops, ..Attributes::default() }, target).unwrap();
        let count = row.iter().product::<usize>();
        let source = Tensor::from_fn(&problem.source, |_| match algorithm {
            Product if random.one_in(count) => 2.0,
            Product => random.pick(&[1.0, if from == U8 { 1.0 } else { -1.0 }]),
            Maximum | Minimum if from == F32 && to == F32 && tolerance.absolute == 0.0 && random.one_in(4 * count) => {
                f64::NAN
            }
            _ => random.integer(-40..=40),
        });
        let previous = Tensor::from_fn(descriptor.desc(Argument::DESTINATION), |_| random.integer(0..=3));
        let (operands, destination) = (Operands::random(random, &descriptor), previous.copy_at(Edge::End));
        execute(&descriptor, operands.and([(Argument::SOURCE, &source), (Argument::DESTINATION, &destination)]));
        let start = match algorithm {
            Maximum => f64::NEG_INFINITY,
            Minimum => f64::INFINITY,
            _ => f64::from(algorithm == Product),
        };
        let totals = Totals::fold(&dims, &row, start, |total, at| match (algorithm, source.get(at)) {
            (_, value) if value.is_nan() || total.is_nan() => f64::NAN,
            (Maximum, value) => total.max(value),
            (Minimum, value) => total.min(value),
            (Product, value) => total * value,
            (Sum | Mean, value) => total + value,
            (_, value) => total + value.abs().powf(power.into()),
        });
        destination.assert_matches(tolerance, |at| {
            let result = match (algorithm, totals.at(at)) {
                (Mean, total) => total / count as f64,
                (NormAtLeast, total) => total.max(2.5).powf(1.0 / f64::from(power)),
                (NormPlus, total) => (total + 2.5).powf(1.0 / f64::from(power)),
                (PowersAtLeast, total) => total.max(2.5),
                (PowersPlus, total) => total + 2.5,
                (_, total) => total,
            };
            operands.finish(at, result, previous.get(at))
        });
    });
}

/// The sums of `source` down to the dimensions `kept`.
fn sums(source: &Tensor, kept: &[usize], data_type: DataType, attributes: &Attributes, target: Target) -> Vec<f64> {
    let destination = Tensor::new(&MemoryDesc::plain(kept, data_type).unwrap());
    let problem =
        Reduction { source: source.desc.clone(), destination: destination.desc.clone(), ..Default::default() };
    let descriptor = plan(&problem, attributes, target).unwrap();
    execute(&descriptor, [(Argument::SOURCE, source), (Argument::DESTINATION, &destination)]);
    destination.values()
}

#[test]
fn sums_are_zero_when_empty_and_exact_for_bytes() {
    let empty = Tensor::new(&MemoryDesc::plain(&[0, 19], F32).unwrap());
    let mut bytes = Tensor::new(&MemoryDesc::plain(&[70_001], U8).unwrap());
    bytes.bytes.fill(255);
    for target in targets() {
        assert_eq!(sums(&empty, &[1, 19], F32, &Attributes::default(), target), [0.0; 19]);
        assert_eq!(sums(&bytes, &[1], S32, &Attributes::default(), target), [255.0 * 70_001.0]);
    }
}

#[test]
fn deterministic_sums_have_the_same_bits_for_any_team() {
    let (mut random, attributes) = (Random::new(0), Attributes { deterministic: true, ..Attributes::default() });
    let source = Tensor::from_fn(&MemoryDesc::plain(&[2_001, 37], F32).unwrap(), |_| random.real(0.0, 1.0));
    for target in targets().into_iter().filter(|target| target.threads == 1) {
        for kept in [[1, 1], [1, 37]] {
            let [alone, shared] =
                [1, 64].map(|threads| sums(&source, &kept, F32, &attributes, Target { threads, ..target }));
            assert_eq!(alone, shared);
        }
    }
}

#[test]
fn one_image_keeps_many_threads_busy() {
    let outline = Outline { folds: 2, sweeps: true, own_tensors: 1, ..Outline::default() };
    let axis = |extent, stride| vec![Axis { extent, strides: vec![stride] }];
    for (threads, channels, pixels) in [(16, 3, 50_176), (16, 256, 784), (64, 64, 12_544), (64, 96, 3_136)] {
        let target =
            Target { isa: Isa::Avx512, threads, l1_bytes: 48 << 10, l2_bytes: 1 << 20, last_cache_bytes: 32 << 20 };
        for [channel_stride, pixel_stride] in [[pixels as isize, 1], [1, channels as isize]] {
            let covers =
                Cover::choose(target, outline, &[F32], axis(channels, channel_stride), axis(pixels, pixel_stride));
            let items: usize =
                covers.iter().map(|cover| cover.loops.iter().map(|each| each.extent).product::<usize>()).sum();
            assert!(4 * items >= 3 * items.next_multiple_of(threads), "{items} items for {threads} threads");
        }
    }
}

/// Of the two runs that [`execute`] compares, only one starts on a cache line and so writes past the caches.
#[test]
fn large_outputs_are_the_same_at_any_alignment() {
    let length = 6_300_003;
    let [desc, one] = [length, 1].map(|extent| MemoryDesc::plain(&[extent], F32).unwrap());
    let [source, diff_source, diff_destination] = [0; 3].map(|_| desc.clone());
    let problem =
        PreluBackward { source, slopes: one.clone(), diff_source, diff_slopes: one.clone(), diff_destination };
    let descriptor = plan(&problem, &Attributes::default(), targets()[targets().len() - 2]).unwrap();
    let (mut source, outgoing) = (Tensor::new(&desc), Tensor::new(&desc));
    source.bytes.copy_from_slice(&(-1.0_f32).to_le_bytes().repeat(length));
    let (slope, diff_slope) = (Tensor::from_fn(&one, |_| 3.0), Tensor::new(&one));
    let inputs = [(Argument::SOURCE, &source), (Argument::DIFF_DESTINATION, &source), (Argument::WEIGHTS, &slope)];
    execute(
        &descriptor,
        inputs.into_iter().chain([(Argument::DIFF_SOURCE, &outgoing), (Argument::DIFF_WEIGHTS, &diff_slope)]),
    );
    assert!(*outgoing.bytes == (-3.0_f32).to_le_bytes().repeat(length));
    assert_eq!(diff_slope.values(), [length as f64]);
}

#[test]
fn impossible_problems_are_refused() {
    let (desc, target) = (|dims: &[usize]| MemoryDesc::plain(dims, F32).unwrap(), targets()[0]);
    let attributes = Attributes::default();
    let sum = Reduction { source: desc(&[4, 6]), destination: desc(&[4, 1]), ..Default::default() };
    let outcomes = [
        plan(&softmax(SoftmaxAlgorithm::Plain, 2, &desc(&[4, 6]), desc(&[4, 6])), &attributes, target),
        plan(&softmax(SoftmaxAlgorithm::Plain, 1, &desc(&[4, 6]), desc(&[4, 5])), &attributes, target),
        plan(&Reduction { destination: desc(&[4, 3]), ..sum.clone() }, &attributes, target),
        plan(&Reduction { destination: desc(&[4]), ..sum.clone() }, &attributes, target),
        plan(&Reduction { algorithm: ReductionAlgorithm::NormPlus, power: Float(0.5), ..sum }, &attributes, target),
    ];
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(dnnl::error::Error::Invalid(_)))));
}
