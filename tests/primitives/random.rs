//! Dropout and stochastic rounding.

use crate::convolution::{Case, Extent};
use crate::reorder::shape;
use crate::support::{Tensor, Tolerance, execute, plan, sweep, targets};
use dnnl::memory::{
    Argument, Attributes, DataType, DataType::*, Dropout, Eltwise, EltwiseAlgorithm, MemoryDesc, Propagation, Rounding,
};
use dnnl::primitive::{elementwise::EltwiseForward, reorder::Reorder};
use dnnl::runtime::Target;

fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    (0..10_u32).fold(counter, |[a, b, c, d], round| {
        let (left, right) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
        let key = [
            key[0].wrapping_add(round.wrapping_mul(0x9e37_79b9)),
            key[1].wrapping_add(round.wrapping_mul(0xbb67_ae85)),
        ];
        [(right >> 32) as u32 ^ b ^ key[0], right as u32, (left >> 32) as u32 ^ d ^ key[1], left as u32]
    })
}

fn word(index: usize, seed: u64, offset: u64) -> u32 {
    let x = index as u32 & !3;
    match offset {
        0 => philox([x, x + 1, x, x + 3], [seed as u32; 2])[2],
        _ => philox([offset as u32, (offset >> 32) as u32, x, 0], [seed as u32, (seed >> 32) as u32])[index % 4],
    }
}

fn number(data_type: DataType, bits: u64) -> Tensor {
    let mut tensor = Tensor::new(&MemoryDesc::plain(&[1], data_type).unwrap());
    tensor.bytes.copy_from_slice(&bits.to_le_bytes()[..data_type.size()]);
    tensor
}

#[test]
fn dropout_follows_the_seed_and_the_position() {
    sweep(40, |random, target| {
        let (dims, seed_type) = (shape(random), random.pick(&[S32, S64]));
        let (seed, far) = (random.bits() >> (64 - seed_type.bits()), random.bits());
        let (offset, probability) = (random.pick(&[0, 7, far]), random.pick(&[0.0_f32, 0.5, 0.75, 0.75, 1.0]));
        let mask = random.pick(&[MemoryDesc::ZERO, MemoryDesc::any(&dims, U8).unwrap()]);
        let use_offset = offset != 0 || random.one_in(2);
        let dropout = Some(Box::new(Dropout { mask, seed_type, use_offset, use_host_scalars: false }));
        let source = Tensor::from_fn(&random.layout(&dims, F32), |_| random.pick(&[1.0, 3.0, f64::INFINITY]));
        let (function, desc) = (Eltwise::new(EltwiseAlgorithm::Square, 0.0, 0.0), source.desc.clone());
        let propagation = Propagation::ForwardTraining;
        let problem = EltwiseForward { propagation, function, source: desc.clone(), destination: desc };
        let descriptor = plan(&problem, &Attributes { dropout, ..Attributes::default() }, target).unwrap();
        let (destination, mask) = (Tensor::new(&source.desc), Tensor::new(descriptor.desc(Argument::DROPOUT_MASK)));
        let numbers = [number(F32, probability.to_bits().into()), number(seed_type, seed), number(S64, offset)];
        let roles = [Argument::DROPOUT_PROBABILITY, Argument::DROPOUT_SEED, Argument::DROPOUT_OFFSET];
        let own = [(Argument::SOURCE, &source), (Argument::DESTINATION, &destination), (Argument::DROPOUT_MASK, &mask)];
        execute(&descriptor, roles.into_iter().zip(&numbers).chain(own));
        let (plain, probability) = (MemoryDesc::plain(&dims, U8).unwrap(), f64::from(probability));
        let survives =
            |at: &[usize]| f64::from(word(plain.offset_of(at), seed, offset)) > f64::from(u32::MAX) * probability;
        mask.assert_matches(Tolerance::EXACT, |at| survives(at).into());
        let kept = |at: &[usize]| source.get(at).powi(2) / (1.0 - probability);
        destination.assert_matches(Tolerance::EXACT, |at| if survives(at) { kept(at) } else { 0.0 });
    });
}

fn round(target: Target, to: DataType, seed: u64, count: usize, value: impl FnMut(&[usize]) -> f64) -> Tensor {
    let source = Tensor::from_fn(&MemoryDesc::plain(&[count], F32).unwrap(), value);
    let (destination, mut attributes) = (Tensor::new(&source.desc.with_type(to)), Attributes::default());
    attributes.rounding.set(Argument::DESTINATION, Rounding::Stochastic);
    let problem = Reorder { source: source.desc.clone(), destination: destination.desc.clone() };
    let descriptor = plan(&problem, &attributes, target).unwrap();
    let roles = [Argument::SOURCE, Argument::DESTINATION, Argument::ROUNDING_SEED];
    execute(&descriptor, roles.into_iter().zip([&source, &destination, &number(S32, seed)]));
    destination
}

#[test]
fn stochastic_rounding_to_16_bits_is_unbiased() {
    for (target, seed) in targets().into_iter().zip(0..) {
        for (to, step) in [(Bf16, 1.0 / 128.0), (F16, 1.0 / 1024.0)] {
            let values = round(target, to, seed, 5000, |_| -1.0 - step / 4.0).values();
            let far = values.iter().filter(|&&value| value == -1.0 - step).count();
            assert_eq!(values.iter().filter(|&&value| value == -1.0).count() + far, 5000);
            // Five standard deviations.
            assert!(far.abs_diff(1250) < 153, "{far} of 5000 in {to:?}");
            let exact = [0.0, 1.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
            round(target, to, seed, 50, |at| exact[at[0] % 5]).assert_matches(Tolerance::EXACT, |at| exact[at[0] % 5]);
        }
    }
}

#[test]
fn convolution_rounds_stochastically_in_every_direction() {
    use Propagation::*;
    sweep(18, |random, target| {
        let extents = vec![Extent::random(random, 9, &[1, 3]), Extent::random(random, 20, &[1, 3])];
        let (groups, channels) = random.pick(&[(1, [7, 19]), (20, [1, 1])]);
        let case = Case { batch: 2, groups, channels, extents, transposed: false, algorithm: Default::default() };
        let (wanted, propagation, roles) = random.pick(&[
            (0, BackwardData, [Argument::DIFF_SOURCE, Argument::WEIGHTS, Argument::DIFF_DESTINATION]),
            (1, BackwardWeights, [Argument::SOURCE, Argument::DIFF_WEIGHTS, Argument::DIFF_DESTINATION]),
            (2, ForwardTraining, [Argument::SOURCE, Argument::WEIGHTS, Argument::DESTINATION]),
        ]);
        let (mut problem, mut attributes) = (case.problem(random, propagation, [Bf16; 3]), Attributes::default());
        problem.bias = MemoryDesc::ZERO;
        attributes.rounding.set(roles[wanted], Rounding::Stochastic);
        let (descriptor, seed) = (plan(&problem, &attributes, target).unwrap(), number(S32, 7));
        let tensors = roles.map(|of| Tensor::from_fn(descriptor.desc(of), |_| random.integer(1..=99)));
        execute(&descriptor, roles.into_iter().zip(&tensors).chain([(Argument::ROUNDING_SEED, &seed)]));

        // The sums are exact in f32, so rounding them apart with the same seed gives the same bits.
        let sums = case.reference(tensors.each_ref().map(Tensor::values), wanted);
        assert_eq!(tensors[wanted].values(), round(target, Bf16, 7, sums.len(), |at| sums[at[0]]).values());
    });
}

#[test]
fn stochastic_rounding_to_8_bits_adds_half_a_word_and_saturates() {
    for (target, seed) in targets().into_iter().zip(0..) {
        for (to, step, largest) in [(F8E5M2, 0.25, 57344.0), (F8E4M3, 0.125, 448.0)] {
            let values = [1.0 + step - 1.0 / 256.0, -1e9, 1e-5, f64::NAN, f64::INFINITY];
            round(target, to, seed, 3000, |at| values[at[0] % 5]).assert_matches(Tolerance::EXACT, |at| {
                let carries = word(at[0] / 2, seed, 0) >> (at[0] % 2 * 16 + 15) & 1;
                [1.0 + step * f64::from(carries), -largest, 0.0, f64::NAN, largest][at[0] % 5]
            });
        }
    }
}
