//! Pooling in both directions, against the definition.

use crate::convolution::Extent;
use crate::support::{Chain, Operands, Random, Tensor, Tolerance, execute, plan, positions, scalar, sweep, targets};
use dnnl::error::Error;
use dnnl::memory::{Argument, Attributes, DataType, DataType::*, Dims, MemoryDesc, Propagation};
use dnnl::primitive::pooling::{Algorithm, Pooling};

struct Case {
    algorithm: Algorithm,
    /// The batch and the channels.
    leading: [usize; 2],
    extents: Vec<Extent>,
    /// Both images have their rows adjacent, which vectors may then lie along.
    is_planar: bool,
}

impl Case {
    fn random(random: &mut Random) -> Self {
        use Algorithm::*;
        let (largest, kernels): (&[usize], &[usize]) = random.pick(&[
            (&[120][..], &[1, 2, 3, 31, 300][..]),
            (&[12, 30], &[2, 3]),
            (&[12, 30], &[1, 2, 3, 5]),
            (&[10, 14], &[5, 7, 9]),
            (&[4, 5, 9], &[1, 2, 3, 4]),
        ]);
        let mut extents: Vec<_> = largest.iter().map(|&largest| Extent::random(random, largest, kernels)).collect();
        if random.one_in(12) {
            let whole = |input| Extent { input, kernel: input, stride: 1, dilation: 0, before: 0, after: 0 };
            extents.iter_mut().for_each(|extent| *extent = whole(extent.input));
        }
        let terms: usize = extents.iter().map(|extent| extent.input.max(extent.output() * extent.kernel)).product();
        let channels = random.pick(&[1, 3, 8, 16, 19, 32, 40, 64, 77, 144]).min((40_000 / terms).max(2));
        let algorithm = random.pick(&[Maximum, Maximum, AverageWithPadding, AverageWithoutPadding]);
        Self { algorithm, leading: [random.pick(&[1, 1, 2]), channels], extents, is_planar: random.one_in(3) }
    }

    fn dims(&self, size: fn(&Extent) -> usize) -> Vec<usize> {
        self.leading.into_iter().chain(self.extents.iter().map(size)).collect()
    }

    fn problem(&self, random: &mut Random, propagation: Propagation, types: [DataType; 2]) -> Pooling {
        let dims = [self.dims(|extent| extent.input), self.dims(Extent::output)];
        let [source, destination] = [0, 1].map(|side| match random.below(8) {
            _ if self.is_planar => MemoryDesc::plain(&dims[side], types[side]).unwrap(),
            0 => random.layout(&dims[side], types[side]),
            choice if choice <= 1 + 4 * side => MemoryDesc::any(&dims[side], types[side]).unwrap(),
            _ => random.common_layout(&dims[side], types[side]),
        });
        let (kernel, window) =
            (self.extents.iter().map(|extent| extent.kernel).collect(), Extent::window(&self.extents));
        Pooling {
            propagation,
            algorithm: self.algorithm,
            source,
            destination,
            kernel,
            window,
            hint: Default::default(),
        }
    }

    /// The inputs under an output's window, in order, and what an average divides by.
    fn window(&self, output: &[usize]) -> (Vec<Dims>, f64) {
        let kernel = &self.dims(|extent| extent.kernel)[2..];
        let input = |tap: Dims| {
            let places =
                self.extents.iter().enumerate().map(|(axis, extent)| extent.place(output[2 + axis], tap[axis]));
            output[..2].iter().copied().map(Some).chain(places).collect::<Option<Dims>>()
        };
        let inputs: Vec<Dims> = positions(kernel).filter_map(input).collect();
        let count =
            if self.algorithm == Algorithm::AverageWithPadding { kernel.iter().product() } else { inputs.len() };
        (inputs, count.max(1) as f64)
    }

    fn reference(&self, source: &Tensor, output_type: DataType, output: &[usize]) -> f64 {
        let (inputs, count) = self.window(output);
        let values = inputs.iter().map(|input| source.get(input));
        if self.algorithm != Algorithm::Maximum {
            return f64::from(values.sum::<f64>() as f32 / count as f32);
        }
        let greater = |left: f64, right: f64| if left.is_nan() || left > right { left } else { right };
        values.reduce(greater).unwrap_or(match output_type {
            F32 => f32::MIN.into(),
            Bf16 => scalar::decode(Bf16, 0xff7f),
            F16 => -65504.0,
            F8E4M3 => -448.0,
            integer => scalar::round_to(integer, -1e30),
        })
    }
}

fn random_value(random: &mut Random, data_type: DataType, is_maximum: bool) -> f64 {
    match data_type {
        U8 => random.integer(0..=255),
        S32 if is_maximum => random.integer(i32::MIN..=i32::MAX),
        S8 | S32 => random.integer(-128..=127),
        _ => random.integer(-16..=8),
    }
}

#[test]
fn forward() {
    sweep(300, |random, target| {
        let case = Case::random(random);
        let (input, is_maximum) =
            (random.pick(&[F32, F32, F32, Bf16, F16, F8E4M3, U8, S8, S32]), case.algorithm == Algorithm::Maximum);
        let output = if random.one_in(6) { random.pick(&[F32, F16, U8, S8, S32]) } else { input };
        let propagation =
            random.pick(&[Propagation::ForwardInference, Propagation::ForwardInference, Propagation::ForwardTraining]);
        let (problem, mut attributes) = (case.problem(random, propagation, [input, output]), Attributes::default());
        let is_never_empty = positions(&case.dims(Extent::output)[2..])
            .all(|at| !case.window(&[&[0, 0], &at[..]].concat()).0.is_empty());
        if random.one_in(3) && is_never_empty && input != S32 {
            let chain = Chain { sum: false, prelu: true, exact_input: is_maximum };
            attributes.post_ops = chain.random(random, problem.destination.dims());
        }
        let descriptor = plan(&problem, &attributes, target).unwrap();
        let has_specials =
            is_maximum && attributes.post_ops.is_empty() && [F32, Bf16, F16].contains(&input) && output == input;
        let odds = if has_specials { random.pick(&[1, 3, 300, 1 << 30]) } else { 0 };
        let source = Tensor::from_fn(descriptor.desc(Argument::SOURCE), |_| match odds > 0 && random.one_in(odds) {
            true if odds > 1 => random.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
            true => f64::NEG_INFINITY,
            false => random_value(random, input, is_maximum),
        });
        let [destination, workspace] =
            [Argument::DESTINATION, Argument::WORKSPACE].map(|of| Tensor::new(descriptor.desc(of)));
        let operands = Operands::random(random, &descriptor);
        let own =
            [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination), (Argument::WORKSPACE, &workspace)];
        execute(&descriptor, operands.and(own));
        let tolerance = if attributes.post_ops.is_empty() {
            Tolerance::EXACT
        } else {
            Tolerance { absolute: 1e-4, relative: 1e-5 }
        };
        destination.assert_matches(tolerance, |at| operands.finish(at, case.reference(&source, output, at), 0.0));
    });
}

#[test]
fn small_volumes_are_averaged_with_the_rounding_of_a_plain_loop() {
    sweep(30, |random, target| {
        let kernel = random.pick(&[[3, 3, 3], [3, 3, 3], [2, 3, 4], [2, 2, 2], [3, 1, 5], [5, 5, 1], [9, 1, 1]]);
        let extent = |(kernel, longest): (usize, usize)| {
            let (input, stride, padding) =
                (kernel + random.size(1..=longest), random.pick(&[1, 1, 2]), random.below(kernel.min(2)));
            Extent { input, kernel, stride, dilation: 0, before: padding as _, after: padding as _ }
        };
        let extents = kernel.into_iter().zip([3, 4, 30]).map(extent).collect();
        let algorithm = random.pick(&[Algorithm::AverageWithPadding, Algorithm::AverageWithoutPadding]);
        let case = Case { algorithm, leading: [1, random.pick(&[2, 16])], extents, is_planar: random.one_in(2) };
        let problem = case.problem(random, Propagation::ForwardInference, [F32; 2]);
        let descriptor = plan(&problem, &Attributes::default(), target).unwrap();
        let source = Tensor::from_fn(descriptor.desc(Argument::SOURCE), |_| random.real(-1.0, 1.0));
        let destination = Tensor::new(descriptor.desc(Argument::DESTINATION));
        execute(&descriptor, [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination)]);
        for output in positions(destination.desc.dims()) {
            let (inputs, count) = case.window(&output);
            let expected = inputs.iter().fold(0.0, |sum, input| sum + source.get(input) as f32) / count as f32;
            assert_eq!((destination.get(&output) as f32).to_bits(), expected.to_bits(), "{output:?} of {problem:?}");
        }
    });
}

#[test]
fn backward() {
    sweep(150, |random, target| {
        let (case, data_type, none) =
            (Case::random(random), random.pick(&[F32, F32, Bf16, F16]), Attributes::default());
        let forward = plan(&case.problem(random, Propagation::ForwardTraining, [data_type; 2]), &none, target).unwrap();
        let all_lowest = case.algorithm == Algorithm::Maximum && random.one_in(10);
        let value = |random: &mut Random| random_value(random, data_type, false);
        let source =
            Tensor::from_fn(
                forward.desc(Argument::SOURCE),
                |_| if all_lowest { f64::NEG_INFINITY } else { value(random) },
            );
        let hint = [Argument::DESTINATION, Argument::WORKSPACE].map(|of| forward.desc(of).clone());
        let [destination, workspace] = hint.each_ref().map(Tensor::new);
        execute(
            &forward,
            [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination), (Argument::WORKSPACE, &workspace)],
        );

        let problem = Pooling { hint, ..case.problem(random, Propagation::BackwardData, [data_type; 2]) };
        let backward = plan(&problem, &none, target).unwrap();
        let given = Tensor::from_fn(backward.desc(Argument::DIFF_DESTINATION), |_| value(random));
        let found = Tensor::new(backward.desc(Argument::DIFF_SOURCE));
        execute(
            &backward,
            [(Argument::DIFF_DESTINATION, &given), (Argument::DIFF_SOURCE, &found), (Argument::WORKSPACE, &workspace)],
        );

        let layout = MemoryDesc::plain(source.desc.dims(), F32).unwrap();
        let mut expected = vec![0.0; layout.elements()];
        for output in positions(given.desc.dims()) {
            let (mut inputs, mut count) = case.window(&output);
            if case.algorithm == Algorithm::Maximum {
                let first = inputs.iter().find(|input| source.get(input) == destination.get(&output));
                (inputs, count) = (first.into_iter().cloned().collect(), 1.0);
            }
            inputs.iter().for_each(|input| expected[layout.offset_of(input)] += given.get(&output) / count);
        }
        let tolerance = if case.algorithm == Algorithm::Maximum { Tolerance::EXACT } else { Tolerance::of(1e-5) };
        found.assert_matches(tolerance, |at| expected[layout.offset_of(at)]);
    });
}

#[test]
fn inconsistent_problems_are_refused() {
    let extent = Extent { input: 8, kernel: 2, stride: 2, dilation: 0, before: 0, after: 0 };
    let case = Case { algorithm: Algorithm::Maximum, leading: [1, 4], extents: vec![extent; 2], is_planar: false };
    let valid = case.problem(&mut Random::new(0), Propagation::BackwardData, [F32; 2]);
    let image = |dims: &[usize]| MemoryDesc::plain(dims, F32).unwrap();
    let invalid = [
        Pooling { destination: image(&[1, 5, 4, 4]), ..valid.clone() },
        Pooling { destination: image(&[1, 4, 4, 5]), ..valid.clone() },
        Pooling { destination: image(&[1, 4, 4]), ..valid.clone() },
        Pooling { kernel: [2, 0].into_iter().collect(), ..valid.clone() },
        Pooling { hint: [MemoryDesc::ZERO, image(&[1, 4, 3, 3])], ..valid.clone() },
    ];
    assert!(plan(&valid, &Attributes::default(), targets()[0]).is_ok());
    for problem in invalid {
        assert!(matches!(plan(&problem, &Attributes::default(), targets()[0]), Err(Error::Invalid(_))), "{problem:?}");
    }
}

#[test]
fn results_that_outgrow_the_caches_are_whole_at_any_alignment() {
    let extent = |input, kernel| Extent { input, kernel, stride: 1, dilation: 0, before: 0, after: 0 };
    let extents = [extent(400, 1), extent(401, 2)];
    // The last pixel ends inside a cache line, so only one of the two runs has a destination that starts on one.
    let desc = |columns| {
        MemoryDesc::with_strides(&[1, 40, 400, columns], F32, Some(&[400 * 48 * columns, 1, 48 * columns, 48]))
    };
    let value = |at: &[usize]| (at[1] + 40 * (at[2] * 401 + at[3])) as f64;
    let source = Tensor::from_fn(&desc(401).unwrap(), value);
    let problem = Pooling {
        propagation: Propagation::ForwardInference,
        algorithm: Algorithm::Maximum,
        source: source.desc.clone(),
        destination: desc(400).unwrap(),
        kernel: [1, 2].into_iter().collect(),
        window: Extent::window(&extents),
        hint: Default::default(),
    };
    let mut targets = targets();
    targets.dedup_by_key(|target| target.isa.lanes());
    for target in targets {
        let (descriptor, destination) =
            (plan(&problem, &Attributes::default(), target).unwrap(), Tensor::new(&problem.destination));
        execute(&descriptor, [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination)]);
        destination.assert_matches(Tolerance::EXACT, |at| value(at) + 40.0);
    }
}
