//! Plans and executes problems through the Rust API.

use super::{Edge, Random, Tensor};
use dnnl::error::Result;
use dnnl::memory::{Argument, Attributes, ScratchpadMode};
use dnnl::primitive::{Descriptor, Given, Primitive, Problem};
use dnnl::runtime::{Isa, Target};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// Each available ISA with several thread counts. Small caches make small problems cross blocking boundaries.
///
/// `OXIDNN_TEST_ISA` narrows them to a list such as `avx2,avx512_core`.
pub fn targets() -> Vec<Target> {
    let wanted = std::env::var("OXIDNN_TEST_ISA").unwrap_or_default().to_lowercase();
    let is_named = |isa: &Isa, name: &str| name == isa.name() || name == format!("{isa:?}").to_lowercase();
    let isas =
        Isa::available().filter(|isa| wanted.is_empty() || wanted.split(',').any(|name| is_named(isa, name.trim())));
    // The last has caches so small that small problems are cut up, fetched ahead and streamed.
    let machines =
        [(1, 32 << 10, 1 << 20, 32 << 20), (2, 48 << 10, 512 << 10, 32 << 20), (7, 8 << 10, 32 << 10, 1 << 10)];
    let with = |isa| {
        machines.map(|(threads, l1_bytes, l2_bytes, last_cache_bytes)| Target {
            isa,
            threads,
            l1_bytes,
            l2_bytes,
            last_cache_bytes,
        })
    };
    let targets: Vec<_> = isas.flat_map(with).collect();
    assert!(!targets.is_empty(), "OXIDNN_TEST_ISA={wanted} names no available ISA");
    targets
}

/// A number of cases, times `OXIDNN_TEST_CASES`: 0.1 for an emulator, 100 for a long search.
pub fn cases(usual: usize) -> usize {
    let factor = std::env::var("OXIDNN_TEST_CASES").map_or(1.0, |text| text.trim().parse().expect("a factor"));
    (usual as f64 * factor).ceil() as usize
}

/// Runs about `count` seeded cases for each ISA, spread over its targets. `OXIDNN_TEST_SEED` picks out one case.
pub fn sweep(count: usize, mut case: impl FnMut(&mut Random, Target)) {
    let only = std::env::var("OXIDNN_TEST_SEED").ok().map(|text| text.trim().parse::<usize>().expect("a seed"));
    for same_isa in targets().chunk_by(|left, right| left.isa == right.isa) {
        for seed in only.map_or(0..cases(count), |seed| seed..seed + 1) {
            let target = same_isa[seed % same_isa.len()];
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| case(&mut Random::new(seed as u64), target))) {
                eprintln!("failed with OXIDNN_TEST_SEED={seed} on {target:?}");
                resume_unwind(panic);
            }
        }
    }
}

/// Plans with a user scratchpad, which [`execute`] guards.
pub fn plan(problem: &impl Problem, attributes: &Attributes, target: Target) -> Result<Arc<Descriptor>> {
    Descriptor::new(problem, &Attributes { scratchpad_mode: ScratchpadMode::User, ..attributes.clone() }, target)
}

/// Builds and executes, writing the outputs in place. Pass a tensor twice to use it for two arguments.
///
/// It also runs on copies that start at a guard page, and asserts that both runs give the same bits, leave the inputs
/// alone and leave the outputs tidy.
pub fn execute<'a>(descriptor: &Arc<Descriptor>, arguments: impl IntoIterator<Item = (Argument, &'a Tensor)>) {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let outcome = catch_unwind(AssertUnwindSafe(|| execute_twice(descriptor, &arguments)));
    if let Err(panic) = outcome {
        eprintln!("while running {}", descriptor.text());
        resume_unwind(panic);
    }
}

fn execute_twice(descriptor: &Arc<Descriptor>, arguments: &[(Argument, &Tensor)]) {
    let primitive = Primitive::new(descriptor.clone()).unwrap();
    let first_use = |tensor| arguments.iter().position(|(_, other)| std::ptr::eq(tensor, *other)).unwrap();
    let copies: Vec<_> = arguments.iter().map(|(_, tensor)| tensor.copy_at(Edge::Start)).collect();
    let before: Vec<_> = arguments.iter().map(|(_, tensor)| tensor.bytes.to_vec()).collect();
    for edge in [Edge::End, Edge::Start] {
        let mut scratchpad = Tensor::new(descriptor.desc(Argument::SCRATCHPAD)).copy_at(edge);
        if edge == Edge::Start {
            // Other junk than in the first run, so that reading it shows.
            scratchpad.bytes.fill(0x47);
        }
        let find = |wanted| {
            let found = arguments.iter().find(|(argument, _)| *argument == wanted);
            let tensor = found.map(|&(_, tensor)| if edge == Edge::End { tensor } else { &copies[first_use(tensor)] });
            let tensor = tensor.or((wanted == Argument::SCRATCHPAD).then_some(&scratchpad))?;
            Some(Given::new(&tensor.desc, tensor.bytes.pointer()))
        };
        // SAFETY: each buffer spans its descriptor, and no reference to its bytes is alive.
        unsafe { primitive.execute(find) }.unwrap();
        scratchpad.assert_tidy();
    }
    let is_written = |tensor| {
        let mut uses = arguments.iter().filter(|(_, other)| std::ptr::eq(tensor, *other));
        uses.any(|(argument, _)| descriptor.outputs().any(|output| output == *argument))
    };
    for (&(argument, tensor), before) in arguments.iter().zip(before) {
        let copy = &copies[first_use(tensor)];
        assert!(copy.bytes.surroundings_are_untouched(), "a write past the end of {argument:?}");
        if argument == Argument::WORKSPACE && is_written(tensor) {
            assert!(tensor.bytes.surroundings_are_untouched(), "a write before the workspace");
        } else if is_written(tensor) {
            tensor.assert_tidy();
            assert!(*tensor.bytes == *copy.bytes, "{argument:?} differs between two runs");
        } else {
            assert!(*tensor.bytes == before, "input {argument:?} was written");
        }
    }
}
