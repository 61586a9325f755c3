"""Tensors past 2^31 elements and 4 GiB. Run with `pytest -m huge`; it needs 12 GB of memory.

A huge image is zero but for a few bands of rows. Each band must give what it gives in an image of the bands alone.
"""

import functools
import math

import numpy as np
import pytest
from calls import ENGINE, HINT, Call, Library, Tensor
from oxidnn import raw
from problems import call

pytestmark = pytest.mark.huge

WIDTH, HEIGHT, BAND, BANDS = 1024, 140_000, 6, 32
# With these channels each image has 4.6 GB.
TYPES = {"f32": (np.float32, 8), "f16": (np.float16, 16), "s8": (np.int8, 32)}
INFERENCE, WINDOW = "forward_inference", [(1, 1), (0, 0), (1, 1), (1, 1)]


def weights(x, groups=1):
    return Tensor((groups, x.dims[1] // groups, x.dims[1] // groups, 3, 3), x.type)


def convolution(x, groups):
    return call("convolution_forward", INFERENCE, "convolution_direct", x, weights(x, groups), None, x, *WINDOW, None)


def transposed(x):
    return Tensor(x.dims, x.type, "abcd" if x.layout == "acdb" else "acdb")


def matmul(x):
    columns = Tensor((1, 1, WIDTH, 8), x.type)
    return call("matmul", Tensor(x.dims, x.type), columns, None, Tensor((*x.dims[:3], 8)), None)


PROBLEMS = {
    "convolution": lambda x: convolution(x, 1),
    "depthwise": lambda x: convolution(x, x.dims[1]),
    "weight gradient": lambda x: call(
        "convolution_backward_weights", "convolution_direct", x, weights(x), None, x, *WINDOW, HINT, None
    ),
    "pooling": lambda x: call("pooling_forward", INFERENCE, "pooling_max", x, x, (1, 1), (3, 3), *WINDOW[1:], None),
    "eltwise": lambda x: call("eltwise_forward", INFERENCE, "eltwise_linear", x, x, 2.0, 1.0, None),
    "softmax": lambda x: call("softmax_forward", INFERENCE, "softmax_accurate", x, x, 1, None),
    "reduction": lambda x: call("reduction", "reduction_sum", x, Tensor((1, x.dims[1], 1, 1)), 0.0, 0.0, None),
    "reorder": lambda x: Call("reorder", (x, ENGINE, transposed(x), ENGINE, None)),
    "matmul": matmul,
}


@functools.cache
def output_bytes():
    return np.empty(HEIGHT * WIDTH * 32, np.uint8)


def bands_of_result(library, problem, image):
    height = image.dims[2]
    starts = np.linspace(0, height - BAND, BANDS).astype(int)
    rows = (starts[:, None] + np.arange(1, BAND - 1)).ravel()
    descriptor = library.describe(problem(image))
    descs, arrays = library.tensors(descriptor, problem(image)), {}
    result = raw.DNNL_ARG_DST if raw.DNNL_ARG_DST in descs else raw.DNNL_ARG_DIFF_WEIGHTS
    for role, desc in descs.items():
        tensor, size = library.plain(desc), library["memory_desc_get_size"](desc)
        flat = (output_bytes()[:size] if role == result else np.zeros(size, np.uint8)).view(TYPES[tensor.type][0])
        has_rows = tensor.dims[2] == height
        if has_rows and library["memory_desc_equal"](desc, library.convert(Tensor(tensor.dims, tensor.type, "acdb"))):
            whole = np.moveaxis(flat.reshape(1, height, -1, tensor.dims[1]), 3, 1)
        else:
            whole = flat.reshape(tensor.dims)
        where = np.s_[:, :, rows] if has_rows else np.s_[:]
        shape = whole[where].shape
        whole[where] = np.random.default_rng(role).integers(-1, 2, math.prod(shape)).reshape(shape)
        arrays[role] = flat, whole, where
    library.execute(descriptor, {role: library.memory(descs[role], flat) for role, (flat, *_) in arrays.items()})
    library.release()
    _, whole, where = arrays[result]
    return whole[where].copy()


@pytest.mark.parametrize(("kind", "layout"), [("f32", "abcd"), ("f16", "acdb"), ("s8", "acdb"), ("s8", "abcd")])
@pytest.mark.parametrize("name", PROBLEMS)
def test_bands_of_a_huge_image(our_prefix, name, kind, layout):
    if kind == "s8" and name in ("weight gradient", "softmax"):
        pytest.skip("not for integers")
    library = Library(our_prefix / "lib/libdnnl.so.3")
    small, huge = (
        bands_of_result(library, PROBLEMS[name], Tensor((1, TYPES[kind][1], height, WIDTH), kind, layout))
        for height in (BAND * BANDS, HEIGHT)
    )
    assert np.ptp(small) > 0
    np.testing.assert_allclose(huge, small, rtol=1e-3 if kind == "f16" else 1e-6)
