//! Sparse products and the micro-kernel API.

use crate::support::*;
use dnnl::capi::ukernel::*;
use dnnl::capi::{dnnl_data_type_t, dnnl_pack_type_t, dnnl_status_t};
use dnnl::error::Error;
use dnnl::kernel::gemm::Tap;
use dnnl::memory::DataType::*;
use dnnl::memory::{Argument, Attributes, BinaryAlgorithm, Encoding, MemoryDesc, PostOp, Sparse};
use dnnl::primitive::matmul::Matmul;
use dnnl::primitive::matmul::micro_kernel::{MicroKernel, Operand, Settings, Transform, right_pack};
use dnnl::primitive::{Given, Primitive};

#[test]
fn sparse_matrices_multiply_and_bad_indices_are_refused() {
    sweep(60, |random, target| {
        let (data_type, encoding, side) =
            (random.pick(&[F32, F16]), random.pick(&[Encoding::Csr, Encoding::Coo]), random.below(2));
        let [rows, depth, columns] = [(); 3].map(|()| random.size(1..=90));
        let dims = [[rows, depth], [depth, columns]];
        let mut entries: Vec<_> = positions(&dims[side]).filter(|at| at[0] + at[1] == 0 || random.one_in(20)).collect();
        if encoding == Encoding::Coo {
            random.shuffle(&mut entries);
        }
        let sparse = Sparse { encoding, nonzeros: entries.len(), index_type: S32, pointer_type: S32 };
        let sparse = MemoryDesc::sparse(&dims[side], data_type, sparse).unwrap();
        let list = |data_type, values: Vec<usize>| {
            Tensor::from_fn(&MemoryDesc::plain(&[values.len()], data_type).unwrap(), |at| values[at[0]] as f64)
        };
        let along = |axis: usize| list(S32, entries.iter().map(|at| at[axis]).collect());
        let pointers =
            list(S32, (0..=dims[side][0]).map(|row| entries.iter().filter(|at| at[0] < row).count()).collect());
        let values = list(data_type, entries.iter().map(|_| random.below(4)).collect());
        let mut indices = if encoding == Encoding::Csr { [along(1), pointers] } else { [along(0), along(1)] };
        let dense = MemoryDesc::with_tag(&dims[1 - side], data_type, random.pick(&["ab", "ba"])).unwrap();
        let dense = Tensor::from_fn(&dense, |_| random.integer(-3..=3));
        let output = Tensor::new(&MemoryDesc::plain(&[rows, columns], data_type).unwrap());
        let [source, weights] = [0, 1].map(|index| if index == side { sparse.clone() } else { dense.desc.clone() });
        let problem = Matmul { source, weights, bias: MemoryDesc::ZERO, destination: output.desc.clone() };
        let primitive = Primitive::new(plan(&problem, &Attributes::default(), target).unwrap()).unwrap();
        let scratchpad = Tensor::new(primitive.descriptor().desc(Argument::SCRATCHPAD));
        let run = |indices: &[Tensor; 2]| {
            let find = |argument| {
                let tensor = match argument {
                    Argument::DESTINATION => &output,
                    Argument::SCRATCHPAD => &scratchpad,
                    _ if argument != [Argument::SOURCE, Argument::WEIGHTS][side] => &dense,
                    _ => {
                        return Some(Given {
                            desc: &sparse,
                            buffers: [&values, &indices[0], &indices[1]].map(|each| each.bytes.pointer()),
                        });
                    }
                };
                Some(Given::new(&tensor.desc, tensor.bytes.pointer()))
            };
            // SAFETY: each buffer spans its descriptor.
            unsafe { primitive.execute(find) }
        };
        run(&indices).unwrap();
        let which = random.below(2);
        indices[which].set(&[0], random.pick(&[-1.0, 1e6]));
        assert!(matches!(run(&indices), Err(Error::Invalid(_))));
        let mut expected = vec![0.0; rows * columns];
        for ((entry, at), other) in
            entries.iter().enumerate().flat_map(|entry| (0..[columns, rows][side]).map(move |other| (entry, other)))
        {
            let (place, factor) = if side == 0 {
                (at[0] * columns + other, [at[1], other])
            } else {
                (other * columns + at[1], [other, at[0]])
            };
            expected[place] += values.get(&[entry]) * dense.get(&factor);
        }
        output.assert_matches(Tolerance::EXACT, |at| expected[at[0] * columns + at[1]]);
    });
}

#[test]
fn micro_kernels_sum_products_of_packed_matrices() {
    sweep(80, |random, target| {
        let [left_type, right_type] =
            random.pick(&[[F32; 2], [Bf16; 2], [F16; 2], [U8, S8], [S8, S8], [S8, U8], [F8E4M3, F8E5M2]]);
        let ([rows, depth, columns], batch) = ([20, 40, 70].map(|most| random.size(1..=most)), random.size(1..=3));
        let mut filled = |dims: [usize; 2], data_type, offset: f64| {
            let desc = MemoryDesc::with_strides(&dims, data_type, Some(&[dims[1] + 1, 1])).unwrap();
            Tensor::from_fn(&desc, |_| offset + random.integer(0..=3))
        };
        let (sums_type, large) = if left_type.is_integer() { (S32, 1e9) } else { (F32, 1.0) };
        let lefts: Vec<Tensor> = (0..batch).map(|_| filled([rows, depth], left_type, 0.0)).collect();
        let rights: Vec<Tensor> = (0..batch).map(|_| filled([depth, columns], right_type, 0.0)).collect();
        let [sums, output, scales, addend] =
            [(rows, sums_type, large), (rows, Bf16, 0.0), (1, F32, 1.0), (rows, S8, -2.0)]
                .map(|(rows, data_type, offset)| filled([rows, columns], data_type, offset));
        let pack = right_pack(left_type, right_type).unwrap();
        let packed =
            MemoryDesc::with_order(&[depth, columns], right_type, &[1, 0], &[(1, columns + 1), (0, pack)]).unwrap();
        let packed: Vec<Tensor> = rights
            .iter()
            .map(|right| match pack {
                1 => right.copy_at(Edge::End),
                _ => {
                    let (mut transform, packed) =
                        (Transform::new(right.desc.clone(), columns + 1).unwrap(), Tensor::new(&packed));
                    transform.generate(target).unwrap();
                    // SAFETY: each buffer spans its descriptor.
                    unsafe { transform.run(right.bytes.pointer(), packed.bytes.pointer()) }.unwrap();
                    packed
                }
            })
            .collect();
        let (adds_to_sums, has_post_ops, before) = (random.one_in(2), random.one_in(2), sums.copy_at(Edge::End));
        let [left, right] = [&lefts, &rights].map(|side| side[0].desc.clone());
        let post_ops =
            vec![PostOp::Binary { algorithm: BinaryAlgorithm::Add, operand: addend.desc.clone(), condition: None }];
        let settings = Settings {
            batch,
            left,
            right,
            sums: sums.desc.clone(),
            output: output.desc.clone(),
            adds_to_sums,
            post_ops,
            scales: [None, Some(true), None],
        };
        settings.check().unwrap();
        let scratch = Guarded::new(settings.scratch_bytes(target.isa), Edge::End);
        let offset =
            |side: &[Tensor], index: usize| side[index].bytes.pointer() as isize - side[0].bytes.pointer() as isize;
        let taps: Vec<Tap> =
            (0..batch).map(|index| Tap { left: offset(&lefts, index), right: offset(&packed, index) }).collect();
        let find = |operand| match operand {
            Operand::Sums => sums.bytes.pointer(),
            Operand::Output => output.bytes.pointer(),
            Operand::Scales(_) => scales.bytes.pointer(),
            Operand::Binary(_) => addend.bytes.pointer(),
        };
        let factors = [&lefts, &packed].map(|side| side[0].bytes.pointer().cast_const());
        // SAFETY: each buffer spans its descriptor.
        unsafe {
            MicroKernel::new(target.isa, &settings).unwrap().run(has_post_ops, factors, &taps, scratch.pointer(), find)
        }
        .unwrap();
        let sum = |at: &[usize]| {
            let term =
                |index: &[usize]| lefts[index[0]].get(&[at[0], index[1]]) * rights[index[0]].get(&[index[1], at[1]]);
            positions(&[batch, depth]).map(|index| term(&index)).sum::<f64>()
                + if adds_to_sums { before.get(at) } else { 0.0 }
        };
        sums.assert_matches(Tolerance::EXACT, |at| if has_post_ops { before.get(at) } else { sum(at) });
        if has_post_ops {
            output.assert_matches(Tolerance::of(1e-6), |at| sum(at) * scales.broadcast(at) + addend.get(at));
        }
        [&sums, &output].into_iter().for_each(Tensor::assert_tidy);
    });
}

#[test]
fn a_micro_kernel_checks_its_calls() {
    let (float, invalid) = (dnnl_data_type_t::dnnl_f32, dnnl_status_t::dnnl_invalid_arguments);
    let (mut brgemm, mut pack_type, mut result) =
        (std::ptr::null_mut(), dnnl_pack_type_t::dnnl_pack_type_undef, 1.0_f32);
    let (factors, offsets) = ([2.0_f32, 3.0], [0, 4]);
    // SAFETY: each pointer is null or valid.
    unsafe {
        assert_eq!(dnnl_brgemm_create(&mut brgemm, 1, 2, 1, 1, 1, 1, 2, float, float, float), invalid);
        dnnl_brgemm_create(&mut brgemm, 1, 1, 1, 1, 1, 1, 1, float, float, float);
        dnnl_brgemm_get_B_pack_type(&mut pack_type, float, float);
        dnnl_brgemm_set_add_C(brgemm, 1);
        let varying = [dnnl_brgemm_set_A_scales(brgemm, 2), dnnl_brgemm_set_D_scales(brgemm, 2)];
        assert_eq!(varying, [dnnl_status_t::dnnl_unimplemented; 2]);
        assert_eq!(dnnl_brgemm_set_B_scales(brgemm, 2), dnnl_status_t::dnnl_success);
        let factors = factors.as_ptr().cast();
        let run = |result: *mut f32| {
            dnnl_brgemm_execute(brgemm, factors, factors, offsets.as_ptr(), result.cast(), std::ptr::null_mut())
        };
        assert_eq!(run(&mut result), invalid);
        dnnl_brgemm_generate(brgemm);
        assert_eq!([run(std::ptr::null_mut()), dnnl_brgemm_set_add_C(brgemm, 0)], [invalid; 2]);
        assert_eq!(run(&mut result), dnnl_status_t::dnnl_success);
        dnnl_brgemm_destroy(brgemm);
    }
    assert_eq!((result, pack_type), (7.0, dnnl_pack_type_t::dnnl_pack_type_no_trans));
}
