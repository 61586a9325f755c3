"""Short runs of the fuzzers, what their long runs have found, and the C harness under stricter eyes."""

import ctypes
import multiprocessing
import os
import resource
import shutil
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bindings import Legacy, Refused
from calls import ENGINE, HINT, Attributes, Call, Library, Refusal, Tensor, guarded
from oxidnn import raw
from problems import call

ROOT = Path(__file__).resolve().parent.parent
# These two measure and limit the process's memory, which a checker or an emulator changes.
PROGRAMS = [path for path in sorted(ROOT.glob("capi-tests/*.c")) if path.stem not in ("out_of_memory", "process")]
INFERENCE = "forward_inference"


def convolution(source, weights, result, padding):
    tensors = Tensor(source), Tensor(weights), None, Tensor(result)
    return call("convolution_forward", INFERENCE, "convolution_direct", *tensors, (1,), (0,), padding, padding, None)


def bits(dims):
    return Tensor(dims, "u8")


LONG, WIDE = Tensor((1, 4, 1 << 32)), Tensor((1, 1, 1 << 21), "u8")
PAST_A_LIMIT = {
    "shuffled axis": call("shuffle_forward", INFERENCE, LONG, LONG, 2, 2, None),
    "LRN window": call("lrn_forward", INFERENCE, "lrn_within_channel", LONG, LONG, 1 << 33, 1.0, 1.0, 1.0, None),
    "excludes padding": call(
        "pooling_forward", INFERENCE, "pooling_avg_exclude_padding", LONG, LONG, (1,), (3,), (0,), (1,), (1,), None
    ),
    "channels": convolution((1, 3, 4), (1 << 31, 3, 1), (1, 1 << 31, 4), (0,)),
    "binary convolution": call(
        "binary_convolution", 8, *map(bits, [(1, 1, 1 << 32), (4, 1, 1)]), LONG, (1,), (0,), (0,), (0,), 0.0, 0, None
    ),
    "strides": call(
        "deconvolution_forward",
        INFERENCE,
        "deconvolution_direct",
        *[Tensor((1, 4, 3)), Tensor((4, 4, 2)), None, LONG],
        ((1 << 31) - 1,),
        (0,),
        (0,),
        (0,),
        None,
    ),
    "address space": convolution((1, 4096, 1 << 12), (1 << 24, 4096, 1 << 12), (1, 1 << 24, 1), (0,)),
    "quantized recurrent": call(
        "gru_forward",
        INFERENCE,
        "unidirectional_left2right",
        WIDE,
        None,
        *[Tensor((1, 1, 1 << 21, 3, 1 << 21), "s8", "any")] * 2,
        None,
        WIDE,
        None,
        0,
        None,
    ),
    "larger than the address": Call("reorder", (Tensor((1 << 55,)), ENGINE, Tensor((1 << 55,), "u8"), ENGINE, None)),
    "convolution of E8M0": call(
        "convolution_forward",
        INFERENCE,
        "convolution_direct",
        Tensor((1, 4, 8), "e8m0"),
        Tensor((4, 1, 1, 5)),
        None,
        Tensor((1, 4, 4)),
        (1,),
        *[(0,)] * 3,
        None,
    ),
    "taps": convolution((1, 3, 4), (2, 3, (1 << 30) + 1), (1, 2, 4), (1 << 29,)),
}


@pytest.mark.parametrize("reason", PAST_A_LIMIT)
def test_sizes_past_a_limit_are_refused_with_their_reason(our_prefix, reason):
    library = Library(our_prefix / "lib/libdnnl.so.3")
    with pytest.raises(Refusal) as refusal:
        library.describe(PAST_A_LIMIT[reason])
    assert refusal.value.status == raw.dnnl_unimplemented
    assert reason in library.reason()


def pooling(source, result, taps, before, after):
    shared = (
        "pooling_avg_exclude_padding",
        Tensor((1, 8, source)),
        Tensor((1, 8, result)),
        (1,),
        (taps,),
        (0,),
        (before,),
        (after,),
    )
    return [call("pooling_forward", "forward_training", *shared, None), call("pooling_backward", *shared, HINT, None)]


def weight_gradient(source, weights, result, strides, padding, dilations=(0, 0), layout="acdb", after=None):
    source, result = (Tensor(dims, "f32", layout) for dims in (source, result))
    shared = source, Tensor(weights, "f32", "any"), None, result, strides, dilations, padding, after or padding
    forward = call("convolution_forward", "forward_training", "convolution_direct", *shared, None)
    return [forward, call("convolution_backward_weights", "convolution_direct", *shared, HINT, None)]


def forward(kind, source, weights, result, strides, before, after, layout):
    tensors = Tensor(source, "f32", layout), Tensor(weights, "f32", "any"), None, Tensor(result, "f32", layout)
    return [
        call(
            f"{kind}_forward", INFERENCE, f"{kind}_direct", *tensors, strides, (0,) * len(strides), before, after, None
        )
    ]


MILLION, PLANE = Tensor((1, 4, 1 << 20)), (4096, 4096)
LARGE_PLANS = {
    "resampling": [
        call("resampling_forward", INFERENCE, "resampling_linear", None, MILLION, Tensor((1, 4, 3 << 20)), None)
    ],
    "shuffle": [call("shuffle_forward", INFERENCE, MILLION, MILLION, 2, 2, None)],
    "blocked shuffle": [
        call("shuffle_forward", INFERENCE, *[Tensor((3, 262145, 4, 16), "f32", "aBcd8b")] * 2, 1, 37, None)
    ],
    "divisors": pooling(1 << 25, 1 << 25, 3, 1, 1),
    "window": pooling(128, 1 << 21, 1 << 23, 1 << 22, (3 << 21) - 129),
    "taps": weight_gradient((1, 16, 1 << 20, 8), (16, 16, 4095, 1), (1, 16, 1 << 20, 8), (1, 1), (2047, 0)),
    "lists": weight_gradient(
        (2, 6, 2047, 255, 524287),
        (28, 6, 16383, 1, 1),
        (2, 28, 683, 1, 262145),
        (3, 8192, 2),
        (24573, 0, 1),
        (2, 0, 0),
        "aBcde8b",
    ),
    "phases": forward(
        "deconvolution",
        (1, 64, 2, 1024, 5),
        (32, 64, 3, 3, 3),
        (1, 32, 3, 8380418, 5),
        (2, 8192, 1),
        (0, 1, 1),
        (2, 0, 1),
        "abcde",
    ),
    "runs": weight_gradient(
        (2, 128, 2, 4097), (8, 128, 32769, 1), (2, 8, 2, 2049), (1, 2), (49152, 0), (2, 0), "aBcd16b"
    ),
    "stride": weight_gradient((4, 2, 2, 1 << 24), (2, 2, 1, 3, 3), (4, 4, 1, 64), (2, 1 << 18), (1, 1)),
    "pixels": [
        call(
            "binary_convolution",
            8,
            bits((1, 1, *PLANE)),
            bits((4, 1, 1, 1)),
            Tensor((1, 4, *PLANE), "f32", "any"),
            (1, 1),
            *[(0, 0)] * 3,
            0.0,
            0,
            None,
        )
    ],
}


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def create_in_a_shortage(path, name, isa):
    """With more and more to spare, since an estimate may be too low just where it stops refusing."""
    library = Library(path)
    library.call("set_max_cpu_isa", f"cpu_isa_{isa}")
    statuses = (library.create_within(LARGE_PLANS[name], 1 << bits) for bits in range(22, 27))
    return next((status for status in statuses if status != raw.dnnl_out_of_memory), raw.dnnl_out_of_memory)


@pytest.mark.parametrize("name", LARGE_PLANS)
@pytest.mark.parametrize("isa", ["sse41", "avx2", "default"])
def test_a_plan_larger_than_the_reserve_does_not_end_the_process(our_prefix, name, isa):
    status = in_a_new_process(create_in_a_shortage, our_prefix / "lib/libdnnl.so.3", name, isa)
    assert status in (raw.dnnl_success, raw.dnnl_out_of_memory)


ROW = (1 << 26) + 1
MODEST_PLANS = {
    "long rows": forward(
        "convolution", (2, 513, 6, ROW), (1, 513, 1, 1), (2, 1, 7, ROW + 1), (1, 1), (0, 1), (1, 0), "abcd"
    ),
    "idle phases": forward(
        "deconvolution", (2, 31, 512, 3), (37, 31, 3, 3), (2, 37, 2093565, 8), (4097, 3), (2, 0), (3, 1), "acdb"
    ),
    "edges": forward(
        "deconvolution",
        (2, 34, 1 << 20, 7),
        (8, 34, 4096, 3),
        (2, 8, 1050185, 8),
        (1, 1),
        (911, 1),
        (1575, 0),
        "aBcd16b",
    ),
    "rows of taps": weight_gradient(
        (2, 29, 1 << 20, 4095), (1, 29, 1024, 3), (2, 1, 1048065, 4094), (1, 1), (0, 1), after=(512, 0)
    )[1:],
}


def create_without_a_heap(path, name, isa):
    """A thread that finds no room for a heap takes a page for each allocation, so their number counts too."""
    library, spare = Library(path), 60 << 20
    library.call("set_max_cpu_isa", f"cpu_isa_{isa}")
    threading.stack_size(1 << 20)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(library.create_within, MODEST_PLANS[name], spare).result()


@pytest.mark.parametrize("name", MODEST_PLANS)
@pytest.mark.parametrize("isa", ["sse41", "avx2"])
def test_the_plan_of_a_vast_convolution_is_modest(our_prefix, name, isa):
    assert in_a_new_process(create_without_a_heap, our_prefix / "lib/libdnnl.so.3", name, isa) == raw.dnnl_success


def peak_growth_of_a_resampling(path, depth, height):
    library = Library(path)
    library.new("primitive", "primitive_create", library.describe(convolution((1, 3, 4), (2, 3, 1), (1, 2, 4), (0,))))
    source, result = Tensor((1, 16, 5, 7, 9), "f32", "acdeb"), Tensor((1, 16, depth, height, 11), "f32", "acdeb")
    problem = call("resampling_forward", INFERENCE, "resampling_linear", None, source, result, None)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    library.new("primitive", "primitive_create", library.describe(problem))
    return (int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10) - resident


def test_a_resampling_keeps_one_copy_of_its_taps_beside_the_kernels_table(our_prefix):
    depth, height = 1 << 16, 8
    # Each row of the result has four taps of 16 bytes, and its place in the table.
    table = depth * height * (4 * 16 + 8)
    assert in_a_new_process(peak_growth_of_a_resampling, our_prefix / "lib/libdnnl.so.3", depth, height) < 2.5 * table


def test_a_blob_of_a_descriptor_that_cannot_exist_is_invalid(our_prefix):
    library = Library(our_prefix / "lib/libdnnl.so.3")
    scalars = [raw.dnnl_format_kind_sparse, raw.dnnl_f32, 3, 0, 0, raw.dnnl_csr, 0, raw.dnnl_s32, raw.dnnl_s32]
    body = b"oxidnn\0\1" + struct.pack("<57q", *scalars, 2, 2, 2, *[0] * 45)
    blob = (ctypes.c_uint8 * (len(body) + 8))(*body, *struct.pack("<Q", zlib.crc32(body)))
    with pytest.raises(Refusal, match="invalid_arguments"):
        library.new("memory_desc", "memory_desc_create_with_blob", blob)
    assert "two axes" in library.reason()


def test_nested_plans_fit_a_small_stack(our_prefix):
    library, image = Library(our_prefix / "lib/libdnnl.so.3"), Tensor((1, 4, 4, 4), "f16", "aBcd16b")
    tensors = image, Tensor((1, 2, 4, 4)), None, Tensor((4, 4, 1, 1), "f16"), None, image
    problem = call("deformable_convolution", *tensors, (1, 1), *[(0, 0)] * 3, 1, 0, None)
    before = threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as thread:
        created = thread.submit(lambda: library.new("primitive", "primitive_create", library.describe(problem)))
    threading.stack_size(before)
    assert created.result()


def create_on_a_small_stack(path):
    library = Library(path)
    threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(library.create_within, [convolution((1, 3, 4), (2, 3, 1), (1, 2, 4), (0,))], 0).result()


def test_a_small_stack_that_cannot_borrow_another_is_out_of_memory(our_prefix):
    assert in_a_new_process(create_on_a_small_stack, our_prefix / "lib/libdnnl.so.3") == raw.dnnl_out_of_memory


def test_a_partial_vector_with_a_zero_point_fits_sixteen_registers(our_prefix, tmp_path):
    # A copy of the library has settings of its own.
    library = Library(Path(shutil.copy(our_prefix / "lib/libdnnl.so.3", tmp_path)))
    library.call("set_max_cpu_isa", "cpu_isa_avx2")
    source, result = Tensor((2, 10, 164), "s8", "acb"), Tensor((2, 5, 82), "s32", "acb")
    masks = [Call("scales_mask", (raw.DNNL_ARG_SRC, 0)), Call("zero_points_mask", (raw.DNNL_ARG_SRC, 0))]
    tensors = source, Tensor((5, 1, 2, 5), "s8", "any"), None, result
    lists = (2,), (0,), (2,), (2,)
    problem = call("convolution_forward", INFERENCE, "convolution_direct", *tensors, *lists, Attributes(tuple(masks)))
    assert library.new("primitive", "primitive_create", library.describe(problem))


def test_training_leaves_pytorch_no_image_to_transpose(our_prefix):
    library, image = Library(our_prefix / "lib/libdnnl.so.3"), Tensor((1, 32, 5, 5), "f32", "any")
    tensors, lists = (image, Tensor((32, 32, 1, 1), "f32", "any"), None, image), ((1, 1), *[(0, 0)] * 3)
    problem = call("convolution_forward", "forward_training", "convolution_direct", *tensors, *lists, None)
    result = library.tensors(library.describe(problem), problem)[raw.DNNL_ARG_DST]
    assert library.integer(result, "inner_nblks_s32") == 1


def test_a_legacy_memory_whose_size_has_no_meaning_is_invalid(our_library):
    library = Legacy(our_library)
    desc = library.desc([2, 3], "f32", "nc")
    raw.mkldnn_memory_desc_t.from_buffer(desc).layout_desc.blocking.padding_dims[1] = -1
    with pytest.raises(Refused, match="invalid_arguments"):
        library.plan_memory(desc)


def test_a_legacy_memory_larger_than_the_address_space_is_refused(our_library):
    library = Legacy(our_library)
    with pytest.raises(Refused, match="unimplemented"):
        library.plan_memory(library.desc([1 << 25, 1 << 25], "f32", "nc"))


def test_a_vast_copy_of_single_bits_is_refused(our_library):
    library = Legacy(our_library)
    plans = (library.plan_memory(library.desc([1 << 30, 21, 3, 6], "bin", name)) for name in ("chwn", "nchw"))
    with pytest.raises(Refused, match="unimplemented"):
        library.create("reorder_primitive_desc_create", *plans)


@pytest.mark.parametrize("name", ["pooling", "convolution"])
def test_bytes_that_all_channels_share_are_read_within_their_buffer(our_prefix, name):
    library, source = Library(our_prefix / "lib/libdnnl.so.3"), Tensor((1, 32, 16), "u8", (16, 0, 1))
    result, lists = Tensor((1, 32, 14), "u8", "acb"), ((0,), (0,), (0,), None)
    values, pooled = guarded(16, at_end=True), np.zeros((14, 32), np.uint8)
    values[:] = range(16)
    if name == "pooling":
        problem, expected = (
            call("pooling_forward", INFERENCE, "pooling_max", source, result, (1,), (3,), *lists),
            values[2:],
        )
    else:
        tensors, expected = (source, Tensor((32, 1, 1, 3), "s8"), None, result), 3 * values[1:-1]
        problem = call("convolution_forward", INFERENCE, "convolution_direct", *tensors, (1,), *lists)
    buffers = {raw.DNNL_ARG_SRC: values, raw.DNNL_ARG_WEIGHTS: np.ones(96, np.int8), raw.DNNL_ARG_DST: pooled}
    plan = library.describe(problem)
    library.execute(
        plan, {role: library.memory(desc, buffers[role]) for role, desc in library.tensors(plan, problem).items()}
    )
    assert (pooled == expected[:, None]).all()


@pytest.mark.parametrize(("isa", "width"), [("sse41", 4), ("avx2", 8), ("default", 16)])
def test_floats_that_a_group_shares_are_read_within_their_buffer(our_prefix, tmp_path, isa, width):
    library = Library(Path(shutil.copy(our_prefix / "lib/libdnnl.so.3", tmp_path)))
    library.call("set_max_cpu_isa", f"cpu_isa_{isa}")
    source, result = Tensor((1, 3 * width, 16), "f32", (16, 0, 1)), Tensor((1, 3 * width, 14), "f32", "acb")
    tensors, lists = (source, Tensor((3, width, width, 3)), None, result), ((1,), *[(0,)] * 3, None)
    problem = call("convolution_forward", INFERENCE, "convolution_direct", *tensors, *lists)
    values, sums = guarded(64, at_end=True).view(np.float32), np.zeros((14, 3 * width), np.float32)
    values[:] = range(16)
    weights = np.ones(9 * width * width, np.float32)
    buffers, plan = (
        {raw.DNNL_ARG_SRC: values, raw.DNNL_ARG_WEIGHTS: weights, raw.DNNL_ARG_DST: sums},
        library.describe(problem),
    )
    library.execute(
        plan, {role: library.memory(desc, buffers[role]) for role, desc in library.tensors(plan, problem).items()}
    )
    assert (sums == 3 * width * values[1:-1, None]).all()


def test_an_operand_with_run_time_strides_is_refused_before_planning(our_prefix):
    library, image = Library(our_prefix / "lib/libdnnl.so.3"), Tensor((1, 3, 8), "f32", "acb")
    step = Call("binary", ("binary_max", Tensor((1, 3, 1), "f32", (8, -(1 << 63), 1))))
    lists = (1,), (3,), (0,), (1,), (1,)
    with pytest.raises(Refusal, match="unimplemented"):
        library.describe(
            call("pooling_forward", INFERENCE, "pooling_max", image, image, *lists, Attributes((), (step,)))
        )


def test_the_cost_of_a_vast_grouped_convolution_does_not_overflow(our_prefix):
    groups, lists = (1 << 20) + 1, ((1, 1, 1), (0, 0, 0), (1, 0, 0), (1, 0, 0))
    source, result = (
        Tensor((1, 5 * groups, 3, 8, 65536), "f32", "aBcde16b"),
        Tensor((1, 2 * groups, 3, 6, 65534), "f32", "aBcde16b"),
    )
    tensors = source, Tensor((groups, 2, 5, 3, 3, 3)), None, result
    assert Library(our_prefix / "lib/libdnnl.so.3").describe(
        call("convolution_forward", INFERENCE, "convolution_auto", *tensors, *lists, None)
    )


def test_a_vast_stride_that_is_never_taken_does_not_overflow(our_prefix):
    source, result = (
        Tensor((3, 8, 2, 1 << 20, 1 << 16), "u8", "acdeb"),
        Tensor((3, 8, 1, (1 << 20) - 1, 1), "u8", "acdeb"),
    )
    lists = ((1 << 31) - 1, 1, (1 << 20) + 1), (2, 3, 2), (0, 1, 0), (1, 0, 0), (1, 3, 1)
    problem = call("pooling_forward", INFERENCE, "pooling_avg_include_padding", source, result, *lists, None)
    assert Library(our_prefix / "lib/libdnnl.so.3").describe(problem)


@pytest.mark.parametrize("program", ["misuse", "sweep"])
def test_fuzzer_finds_nothing(our_prefix, program):
    command = [sys.executable, ROOT / f"fuzz/{program}.py", "--library", our_prefix / "lib/libdnnl.so.3"]
    subprocess.run([*command, "--count=2000"], env=os.environ | {"PYTHONPATH": str(ROOT / "bench")}, check=True)


def build(prefix, source, output, *options):
    linking = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ldnnl", "-lm"]
    subprocess.run(["cc", *options, f"-I{prefix}/include", source, "-o", output, *linking], check=True)
    return output


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_harness_leaks_nothing(our_prefix, source, tmp_path):
    subprocess.run([build(our_prefix, source, tmp_path / source.stem, "-fsanitize=leak")], check=True)


def test_a_library_that_came_by_dlopen_outlasts_a_shortage(our_prefix, tmp_path):
    module = build(our_prefix, ROOT / "capi-tests/out_of_memory.c", tmp_path / "module.so", "-shared", "-fPIC")
    subprocess.run([sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main()", module], check=True)


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="no qemu-user")
@pytest.mark.parametrize("processor", ["Nehalem", "SandyBridge", "Haswell"])
def test_harness_runs_on_older_processors(our_prefix, processor):
    for source in PROGRAMS:
        subprocess.run(["qemu-x86_64", "-cpu", processor, ROOT / f"build/quick/test_{source.stem}"], check=True)
