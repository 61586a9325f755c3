//! Depthwise convolution and deconvolution, on the shapes that take each of its kinds of kernel.

use crate::convolution::{Case, Extent, float_types, integer_types};
use crate::support::{Random, sweep};
use dnnl::memory::DataType::F32;
use dnnl::memory::Propagation;
use dnnl::primitive::convolution::Algorithm;
use dnnl::runtime::Target;

fn random_case(random: &mut Random) -> Case {
    let (largest, kernels): (&[usize], &[usize]) = random.pick(&[
        (&[150][..], &[1, 3, 4, 15, 31, 70][..]),
        (&[12, 30], &[3]),
        (&[12, 30], &[1, 2, 3, 5]),
        (&[10, 16], &[5, 7]),
        (&[4, 5, 14], &[1, 2, 3]),
    ]);
    let mut extents: Vec<_> = largest.iter().map(|&largest| Extent::random(random, largest, kernels)).collect();
    if random.one_in(12) {
        extents.last_mut().unwrap().stride = random.pick(&[5, 17, 40]);
    }
    let pixels: usize = extents.iter().map(|extent| extent.input.max(extent.output())).product();
    let mut channels = [1, random.pick(&[1, 1, 1, 1, 2, 3])];
    random.shuffle(&mut channels);
    if random.one_in(3) {
        channels = [random.pick(&[2, 4, 8, 16]); 2];
    }
    let groups =
        random.pick(&[2, 3, 8, 16, 19, 32, 40, 64, 77, 144]).min((8000 / pixels / channels[0] / channels[1]).max(3));
    let (batch, transposed) = (random.pick(&[1, 1, 2]), random.one_in(4));
    Case { batch, groups, channels, extents, transposed, algorithm: Algorithm::Direct }
}

#[test]
fn forward() {
    sweep(200, |random, target| {
        let types = if random.one_in(3) { integer_types(random) } else { float_types(random) };
        random_case(random).check(random, target, Propagation::ForwardInference, types, 0.0);
    });
}

#[test]
fn backward_data() {
    sweep(80, |random, target| {
        let [input, weights, output] = float_types(random);
        random_case(random).check(random, target, Propagation::BackwardData, [output, weights, input], 0.0);
    });
}

#[test]
fn backward_weights() {
    sweep(120, |random, target| {
        let ([input, _, output], mut case) = (float_types(random), random_case(random));
        case.batch = if random.one_in(20) { 0 } else { case.batch };
        case.check(random, target, Propagation::BackwardWeights, [input, output, input], 0.0);
    });
}

#[test]
fn pixels_that_share_a_set_of_the_cache() {
    sweep(30, |random, target| {
        let extents = [5, 7].map(|largest| Extent::random(random, largest, &[3, 3, 5])).to_vec();
        let case =
            Case { batch: 1, groups: random.pick(&[512, 1024]), channels: [1, 1], extents, ..random_case(random) };
        let propagation =
            random.pick(&[Propagation::ForwardInference, Propagation::BackwardData, Propagation::BackwardWeights]);
        case.check(random, target, propagation, [F32; 3], 0.0);
    });
}

#[test]
fn the_gradient_between_two_single_vectors() {
    sweep(20, |random, target| {
        let mut extents = [4, 20].map(|largest| Extent::random(random, largest, &[3, 5])).to_vec();
        extents[1].input += 24 * extents[1].stride;
        let case = Case { groups: 1, channels: [target.isa.lanes(); 2], extents, ..random_case(random) };
        case.check(random, target, Propagation::BackwardWeights, [F32; 3], 0.0);
    });
}

/// Their inputs are fetched ahead.
#[test]
fn images_larger_than_the_caches() {
    sweep(12, |random, target| {
        let stride = random.size(1..=2);
        let extent = |input| Extent { input, kernel: 3, stride, dilation: 0, before: 1, after: 1 };
        let (groups, extents) = (random.pick(&[32, 48]), vec![extent(40 * stride), extent(70 * stride)]);
        let case =
            Case { batch: 1, groups, channels: [1, 1], extents, transposed: false, algorithm: Algorithm::Direct };
        case.check(random, Target { l2_bytes: 16 << 10, ..target }, Propagation::ForwardInference, [F32; 3], 0.0);
    });
}
