//! The map generator on its own: any strides, fixed and run-time extents, many operands.

use crate::support::{Edge, Random, Tensor, Tolerance, sweep};
use dnnl::kernel::epilogue::{Epilogue, Step};
use dnnl::kernel::map::{Hints, Loop, Map, can_stream};
use dnnl::memory::{BinaryAlgorithm, DataType, DataType::*, MemoryDesc};

/// Axes in a random order, some with gaps.
fn strided(random: &mut Random, dims: &[usize], data_type: DataType) -> MemoryDesc {
    let mut order: Vec<usize> = (0..dims.len()).collect();
    order.rotate_left(if random.one_in(2) { 0 } else { random.below(dims.len()) });
    let (mut strides, mut stride) = (vec![0; dims.len()], random.pick(&[1, 1, 1, 1, 1, 2]));
    for axis in order.into_iter().rev() {
        strides[axis] = stride;
        stride = stride * dims[axis] + random.pick(&[0, 0, 0, 1]);
    }
    MemoryDesc::with_strides(dims, data_type, Some(&strides)).unwrap()
}

#[test]
fn any_strides_and_extents_match_scalar_code() {
    sweep(600, |random, target| {
        let choices = [&[1, 2, 3, 4, 5, 8, 13, 16, 37, 70][..], &[1, 2, 3, 4, 8, 19, 45], &[1, 2, 3], &[1, 2], &[1, 3]];
        let mut dims: Vec<usize> = choices[..1 + random.below(5)].iter().map(|some| random.pick(some)).collect();
        let turn = random.below(dims.len());
        dims.rotate_left(turn);
        let all = [F32, F32, F32, Bf16, F16, S32, S16, S8, U8, F8E5M2];
        let mut types: Vec<DataType> = (0..random.pick(&[2, 2, 2, 3, 4, 14])).map(|_| random.pick(&all)).collect();
        if random.one_in(3) {
            types[1] = types[0];
        }
        let mut tensors = vec![Tensor::new(&strided(random, &dims, types[0]))];
        for (tensor, &data_type) in types.iter().enumerate().skip(1) {
            let kept = |&dim: &usize| if random.one_in(if tensor == 1 { 10 } else { 2 }) { 1 } else { dim };
            let dims: Vec<usize> = dims.iter().map(kept).collect();
            let desc = strided(random, &dims, data_type);
            tensors.push(Tensor::from_fn(&desc, |_| random.integer(-100..=100)));
        }
        let stride = |desc: &MemoryDesc, axis: usize| if desc.dims()[axis] == 1 { 0 } else { desc.strides()[axis] };
        let describe = |axis: usize| Loop {
            extent: (!random.one_in(3)).then_some(dims[axis]),
            strides: tensors.iter().map(|tensor| stride(&tensor.desc, axis) as isize).collect(),
        };
        let loops: Vec<Loop> = (0..dims.len()).map(describe).collect();
        let given: Vec<usize> =
            (0..dims.len()).filter(|&axis| loops[axis].extent.is_none()).map(|axis| dims[axis]).collect();
        let epilogue =
            Epilogue((0..types.len() - 2).map(|operand| Step::Binary(BinaryAlgorithm::Add, operand)).collect());
        let map = Map::new(target.isa, &types, &loops, &epilogue).unwrap();
        let pointers: Vec<usize> = tensors.iter().map(|tensor| tensor.bytes.pointer() as usize).collect();
        // SAFETY: the loops follow the tensors' descriptors, and reach nothing when an extent is zero.
        unsafe {
            map.run(&pointers, &given);
            if !given.is_empty() {
                map.run(&vec![0; types.len()], &vec![0; given.len()]);
            }
        }
        tensors[0].assert_matches(Tolerance::EXACT, |at| tensors[1..].iter().map(|tensor| tensor.broadcast(at)).sum());
        tensors[0].assert_tidy();
    });
}

/// Strides that are multiples of a page make a transposition stage its source, or lengthen its runs.
#[test]
fn transpositions_with_competing_lines_and_streamed_stores() {
    sweep(120, |random, target| {
        let dims = [random.pick(&[3, 16, 21, 70]), random.pick(&[64, 77, 130, 300])];
        let types = random.pick(&[[F32, F32], [F32, F32], [S32, F32], [Bf16, F32], [F32, U8], [U8, U8], [F16, F16]]);
        let mut pitch = |least: usize| least.next_multiple_of(random.pick(&[1, 64, 512, 1024]));
        let (along, across) = ([pitch(dims[1]), 1], [1, pitch(dims[0])]);
        let from = if random.one_in(4) { along } else { across };
        let (types, count) = ([types[0], types[1], U8], random.pick(&[2, 2, 3]));
        let strides = &[along, from, across][..count];
        let desc = |side: usize| MemoryDesc::with_strides(&dims, types[side], Some(&strides[side])).unwrap();
        let mut tensors = vec![Tensor::new(&desc(0)).copy_at(Edge::Start)];
        tensors.extend((1..count).map(|side| Tensor::from_fn(&desc(side), |_| random.integer(0..=100))));
        let along = |axis: usize| strides.iter().map(|all| all[axis] as isize).collect();
        let loops = [0, 1].map(|axis| Loop { extent: Some(dims[axis]), strides: along(axis) });
        let hints = Hints { share: None, streams: can_stream(types[0], &loops) && random.one_in(2) };
        let epilogue = Epilogue(vec![Step::Binary(BinaryAlgorithm::Add, 0); count - 2]);
        let map = Map::with_hints(target.isa, &types[..count], &loops, &epilogue, hints).unwrap();
        // SAFETY: the loops follow the descriptors, and the destination starts on a page.
        unsafe { map.run(&tensors.iter().map(|tensor| tensor.bytes.pointer() as usize).collect::<Vec<_>>(), &[]) };
        tensors[0].assert_matches(Tolerance::EXACT, |at| tensors[1..].iter().map(|tensor| tensor.get(at)).sum());
        tensors[0].assert_tidy();
    });
}
