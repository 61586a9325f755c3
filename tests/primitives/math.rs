//! The element-wise functions and their derivatives against f64, within the bounds of `docs/numerics.md`.

use dnnl::jit::Vector;
use dnnl::kernel::epilogue::{Epilogue, Step};
use dnnl::memory::EltwiseAlgorithm::{self, *};
use dnnl::memory::{DataType, Eltwise};
use dnnl::runtime::Isa;

use crate::assembler::stream;
use crate::support::formulas::eltwise;

/// An algorithm, its alpha and beta, its relative error, and the absolute error allowed on top.
const BOUNDS: [(EltwiseAlgorithm, f32, f32, f64, f64); 36] = [
    (Abs, 0.0, 0.0, 0.0, 0.0),
    (Clip, -2.0, 3.0, 0.0, 0.0),
    (ClipV2, -2.0, 3.0, 0.0, 0.0),
    (Elu, 1.5, 0.0, 8e-7, 0.0),
    (Exp, 0.0, 0.0, 5e-7, 0.0),
    (GeluErf, 0.0, 0.0, 2.5e-6, 2e-7),
    (GeluTanh, 0.0, 0.0, 1e-6, 1e-8),
    (HardSigmoid, 0.2, 0.5, 1.2e-7, 6e-8),
    (HardSwish, 0.2, 0.5, 2e-7, 1e-7),
    (HardSwish, -2.0, 3.0, 2e-7, 1e-7),
    (Linear, -0.5, 3.0, 6e-8, 0.0),
    (Log, 0.0, 0.0, 3e-7, 0.0),
    (Logistic, 0.0, 0.0, 1e-6, 0.0),
    (Mish, 0.0, 0.0, 8e-7, 0.0),
    (Pow, 2.0, 0.0, 0.0, 0.0),
    (Pow, 1.0, 0.5, 6e-8, 0.0),
    (Pow, 1.0, -1.0, 6e-8, 0.0),
    (Pow, 1.0, 1.5, 2e-7, 0.0),
    (Pow, 0.5, 15.0, 1e-6, 0.0),
    (Pow, 1.0, -0.75, 2e-5, 0.0),
    (Pow, 1.0, 17.0, 2e-5, 0.0),
    (Relu, 0.0, 0.0, 0.0, 0.0),
    (Relu, 0.25, 0.0, 0.0, 0.0),
    (Relu, -2.0, 0.0, 0.0, 0.0),
    (Round, 0.0, 0.0, 0.0, 0.0),
    (SoftRelu, 1.0, 0.0, 7e-7, 0.0),
    (SoftRelu, -1.0, 0.0, 7e-7, 0.0),
    (SoftRelu, 2.0, 0.0, 7e-7, 0.0),
    (Sqrt, 0.0, 0.0, 6e-8, 0.0),
    (Square, 0.0, 0.0, 6e-8, 0.0),
    (Swish, 1.0, 0.0, 1e-6, 0.0),
    (Swish, -2.0, 0.0, 1e-6, 0.0),
    (Swish, 0.0, 0.0, 0.0, 0.0),
    (Swish, 1.702, 0.0, 1e-6, 1e-8),
    (Tanh, 0.0, 0.0, 6e-7, 0.0),
    (Elu, -2.0, 0.0, 8e-7, 0.0),
];

/// Results smaller than this may be zero.
const UNDERFLOW: f64 = 1e-34;

/// Every binade, a fine grid where the functions bend, and the special values.
fn arguments() -> Vec<f32> {
    let special = [f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, f32::NAN, 0.0, 1.0, 88.7, 88.73].map(|x| [x, -x]);
    let binades = (0..1 << 15).map(|step: u32| f32::from_bits(step * 131_071));
    let grid = (0..1 << 15).map(|step| (step - (1 << 14)) as f32 / 1567.0);
    special.into_iter().flatten().chain(binades).chain(grid).collect()
}

/// Evaluates `step` with no more registers than an epilogue may count on.
fn evaluate(isa: Isa, function: Eltwise, arguments: &[f32], step: impl Fn(Vector) -> Vector) -> Vec<f64> {
    let is_light = Epilogue(vec![Step::Eltwise(function)]).is_light();
    let spare = if is_light { Epilogue::LIGHT_REGISTERS } else { Epilogue::MOST_REGISTERS - 2 };
    let input: Vec<u8> = arguments.iter().flat_map(|x| x.to_le_bytes()).collect();
    stream(isa, [DataType::F32; 2], &input, |value| {
        let asm = value.asm();
        let _held: Vec<_> = (spare..asm.free_vectors()).map(|_| asm.undefined()).collect();
        step(value)
    })
}

fn is_close(found: f64, expected: f64, relative: f64, absolute: f64) -> bool {
    found == f64::from(expected as f32)
        || found.is_nan() && expected.is_nan()
        || (found - expected).abs() <= relative * expected.abs() + absolute + UNDERFLOW && expected.is_finite()
}

#[test]
fn functions_keep_their_error_bounds() {
    let arguments = arguments();
    for (algorithm, alpha, beta, relative, absolute) in BOUNDS {
        let function = Eltwise::new(algorithm, alpha, beta);
        let exact = |&x: &f32| match eltwise(&function, x.into()) {
            // A closed gate gives zero, even at infinity.
            y if y.is_nan()
                && x.is_infinite()
                && matches!(algorithm, GeluErf | GeluTanh | HardSwish | Mish | Swish) =>
            {
                if alpha == 0.0 && algorithm == Swish { x.into() } else { 0.0 }
            }
            _ if algorithm == Pow && x == f32::NEG_INFINITY && beta.fract() != 0.0 => f64::NAN,
            // The power overflows before alpha scales it.
            y if algorithm == Pow && (x.powf(beta)).is_infinite() => y * f64::INFINITY,
            y => y,
        };
        let expected: Vec<f64> = arguments.iter().map(exact).collect();
        for isa in Isa::available() {
            let found = evaluate(isa, function, &arguments, |value| value.eltwise(&function));
            for ((x, &expected), found) in arguments.iter().zip(&expected).zip(found) {
                let is_right = is_close(found, expected, relative, absolute);
                assert!(is_right, "{isa:?} {algorithm:?}({alpha}, {beta}) of {x:e}: {found:e}, not {expected:e}");
            }
        }
    }
}

#[test]
fn derivatives_match_difference_quotients() {
    // The grid misses every corner by more than the step.
    let arguments: Vec<f32> = (0..8192).map(|step| (step as f32 - 4095.5) / 40.0).collect();
    for (algorithm, alpha, beta, relative, _) in BOUNDS {
        let from_result = matches!(algorithm, ClipV2 | Elu | Exp | Logistic | Relu | Sqrt | Tanh) && alpha >= 0.0;
        for derive_from_result in [false, from_result || algorithm == ClipV2] {
            let function = Eltwise { derive_from_result, ..Eltwise::new(algorithm, alpha, beta) };
            let at = |x: f32, step: f64| eltwise(&function, f64::from(x) + step);
            let inputs: Vec<f32> =
                arguments.iter().map(|&x| if derive_from_result { at(x, 0.0) as f32 } else { x }).collect();
            for isa in Isa::available() {
                for (&x, found) in arguments.iter().zip(evaluate(isa, function, &inputs, |x| x.derivative(&function))) {
                    let expected = (at(x, 1e-6) - at(x, -1e-6)) / 2e-6;
                    let is_right = expected.is_nan() || is_close(found, expected, relative.max(2e-6), 5e-7);
                    assert!(is_right, "{isa:?} {function:?} at {x}: {found:e}, not {expected:e}");
                }
            }
        }
    }
}

#[test]
fn smooth_derivatives_have_their_limits_and_keep_nan() {
    let mut arguments = [f32::NAN; 16];
    arguments[..4].copy_from_slice(&[f32::NEG_INFINITY, f32::MIN, f32::MAX, f32::INFINITY]);
    let ramps = [Elu, GeluErf, GeluTanh, Mish, SoftRelu, Swish].map(|algorithm| (algorithm, 1.0));
    for (algorithm, last) in ramps.into_iter().chain([(Logistic, 0.0), (Tanh, 0.0)]) {
        let function = Eltwise::new(algorithm, 1.0, 0.0);
        for isa in Isa::available() {
            let found = evaluate(isa, function, &arguments, |x| x.derivative(&function));
            for (&found, expected) in found.iter().zip([0.0, 0.0, last, last, f64::NAN]) {
                assert!(is_close(found, expected, 2e-7, 0.0), "{isa:?} {algorithm:?}: {found}, not {expected}");
            }
        }
    }
}
