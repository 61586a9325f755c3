"""The NumPy API of the installed package, against NumPy's own arithmetic."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oxidnn
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from oxidnn import raw

LAYOUTS = {
    "plain": lambda x: x,
    "channels last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1),
    "fortran": np.asfortranarray,
    "gaps": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums of products are exact."""
    return np.random.default_rng([1, *shape]).integers(-4, 5, shape).astype(dtype)


def windows(x, kernel, stride, padding, dilation=1, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    views = sliding_window_view(padded, [(size - 1) * dilation + 1 for size in kernel], (2, 3))
    return views[:, :, ::stride, ::stride, ::dilation, ::dilation]


@layouts
@pytest.mark.parametrize(("groups", "batch"), [(1, 2), (2, 1), (6, 2)])
def test_convolution(layout, groups, batch):
    x, weights, bias = whole(batch, 6, 9, 11), whole(12, 6 // groups, 3, 2), whole(12)
    options = {"stride": 2, "padding": [1, (0, 2)], "dilation": 2, "groups": groups, "activation": "relu"}
    parts = zip(np.split(windows(x, (3, 2), 2, [(1, 1), (0, 2)], 2), groups, 1), np.split(weights, groups), strict=True)
    sums = np.concatenate([np.einsum("nihwyx,oiyx->nohw", *part) for part in parts], 1)
    expected = np.maximum(sums + bias[:, None, None], 0)
    assert_array_equal(oxidnn.convolution(layout(x), layout(weights), bias, **options), expected)
    assert_array_equal(oxidnn.convolution.prepare(layout(weights), bias, **options)(layout(x)), expected)


@layouts
def test_pooling(layout):
    x, padding = whole(2, 5, 7, 8), [(1, 1), (1, 1)]
    views = windows(x, (3, 3), 2, padding, fill=np.nan)
    assert_array_equal(oxidnn.max_pool(layout(x), 3, stride=2, padding=1), np.nanmax(views, (4, 5)))
    assert_allclose(oxidnn.average_pool(layout(x), 3, stride=2, padding=1), np.nansum(views, (4, 5)) / 9, 1e-6)
    inside = oxidnn.average_pool(layout(x), 3, stride=2, padding=1, include_padding=False)
    assert_allclose(inside, np.nanmean(views, (4, 5)), 1e-6)


@layouts
def test_prelu_and_softmax(layout):
    x, slopes = whole(2, 5, 1, 7), whole(5)
    assert_array_equal(oxidnn.prelu(layout(x), 0.5), np.where(x > 0, x, x / 2))
    assert_array_equal(oxidnn.prelu.prepare(slopes)(layout(x)), np.where(x > 0, x, x * slopes[:, None, None]))
    for axis in (1, -1):
        expected = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        assert_allclose(oxidnn.softmax(layout(x), axis), expected, 1e-5)
        assert_allclose(oxidnn.softmax(layout(x), axis, log=True), np.log(expected), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("right", [(7,), (7, 5), (3, 7, 5)])
@pytest.mark.parametrize("left", [(7,), (4, 7), (0, 7), (2, 1, 4, 7)])
def test_matmul_broadcasts_as_numpy_does(left, right, dtype):
    x, weights = whole(*left, dtype=dtype), whole(*right, dtype=dtype)
    product = x.astype(float) @ weights
    bias = whole(*product.shape[-1:])
    for result in (oxidnn.matmul(x, weights, bias), oxidnn.matmul.prepare(weights, bias)(x)):
        assert (result.shape, result.dtype) == (product.shape, np.int32 if dtype == np.int8 else dtype)
        assert_array_equal(result, product + bias)


def bits(signs):
    return np.packbits(signs > 0, axis=1, bitorder="little")


@layouts
def test_binarize_and_binary_convolution(layout):
    x, thresholds, above = whole(2, 19, 6, 7), whole(19), whole(19) % 3 == 0
    signs = np.where((x > thresholds[:, None, None]) == above[:, None, None], 1, -1)
    assert_array_equal(oxidnn.binarize(layout(x), thresholds, above=above), bits(signs))
    weights = np.where(whole(5, 19, 3, 2) > 0, 1, -1)
    expected = np.einsum("nihwyx,oiyx->nohw", windows(signs, (3, 2), 2, [(1, 1)] * 2, fill=-1), weights)
    layer = oxidnn.binary_convolution.prepare(bits(weights), 19, stride=2, padding=1, pad_value=-1)
    assert_array_equal(layer(layout(bits(signs))), expected)


@layouts
def test_deformable_convolution_takes_new_offsets_at_each_call(layout):
    x, weights, bias = whole(2, 4, 6, 7), whole(6, 2, 3, 3), whole(6)
    layer = oxidnn.deformable_convolution.prepare(weights, bias, padding=1, groups=2)
    for down in (0, 1):
        offsets, mask = np.zeros((2, 36, 6, 7), np.float32), np.full((2, 18, 6, 7), 1 + down, np.float32)
        offsets[:, ::2] = down
        expected = oxidnn.convolution(x * (1 + down), weights, bias, padding=[(1 - down, 1 + down), 1], groups=2)
        assert_array_equal(layer(layout(x), offsets=layout(offsets), mask=mask), expected)
    with pytest.raises(TypeError, match="offsets"):
        layer(x)


@layouts
def test_roi_pool(layout):
    x, regions = whole(2, 5, 8, 8), np.array([[1, 4, 0, 10, 6], [0, 0, 8, 6, 14]], np.float32)
    expected = oxidnn.max_pool(np.stack([x[1, :, :4, 2:6], x[0, :, 4:, :4]]), 2)
    assert_array_equal(oxidnn.roi_pool(layout(x), 2, regions=layout(regions), scale=0.5), expected)
    layer = oxidnn.roi_pool.prepare(2, scale=0.5)
    for rows in (slice(0, 1), slice(1, 2), slice(0, 2)):
        assert_array_equal(layer(layout(x), regions=regions[rows]), expected[rows])


def test_a_layer_keeps_its_weights_and_serves_many_shapes_and_threads():
    weights = whole(40, 24)
    layer, original = oxidnn.matmul.prepare(weights), weights.copy()
    weights[:] = 0
    inputs = [whole(rows, 40) for rows in range(1, 300)]
    with ThreadPoolExecutor(4) as threads:
        for x, result in zip(inputs, threads.map(layer, inputs), strict=True):
            assert_array_equal(result, x @ original)


def test_out_may_have_gaps_or_be_the_input():
    x, weights, wide = whole(6, 6), whole(6, 6).T, np.zeros((6, 12), np.float32)
    layer, expected = oxidnn.matmul.prepare(weights), x @ weights
    layer(x, out=wide[:, ::2])
    assert_array_equal(wide[:, ::2], expected)
    assert not wide[:, 1::2].any()
    assert layer(x, out=x) is x
    assert_array_equal(x, expected)


def test_suitable_arrays_are_not_copied_and_results_follow_their_layout():
    x = LAYOUTS["channels last"](whole(1, 64, 64, 64))
    x.flags.writeable = False
    layer = oxidnn.prelu.prepare(0.5)
    out = layer(x)
    assert out.strides[1:] == x.strides[1:]
    tracemalloc.start()
    layer(x, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda: oxidnn.matmul(whole(2, 3), whole(4, 5)), oxidnn.ArgumentError, r"\b3\b.*\b4\b"),
        (lambda: oxidnn.convolution(whole(1, 3, 8, 8), whole(4, 5, 3, 3)), ValueError, r"\[4, 5, 3, 3\]"),
        (lambda: oxidnn.convolution(whole(1, 3, 2, 2), whole(4, 3, 3, 3)), ValueError, "larger than"),
        (lambda: oxidnn.max_pool(whole(1, 3, 8, 8), 2, stride=0), ValueError, "positive"),
        (lambda: oxidnn.max_pool(whole(1, 3, 8, 8), (2, 2, 2)), ValueError, "each of 2 axes"),
        (lambda: oxidnn.matmul(whole(2), whole(2), activation="rleu"), ValueError, "one of relu"),
        (lambda: oxidnn.matmul.prepare()(whole(2), weights=whole(2)), ValueError, "give it to prepare"),
        (lambda: oxidnn.roi_pool(whole(1, 1, 2, 2), 1, regions=np.ones((1, 5), "f")), ValueError, "does not exist"),
        (lambda: oxidnn.softmax(np.zeros(3)), TypeError, "float64"),
        (lambda: oxidnn.softmax(whole(3), 1), ValueError, "no axis 1"),
        (lambda: oxidnn.softmax.prepare()(whole(3), whole(4)), ValueError, r"shape \(3,\)"),
        (lambda: oxidnn.softmax.prepare()(whole(3), whole(3)[::-1]), ValueError, "strides"),
        (lambda: oxidnn.softmax.prepare()(whole(3), np.broadcast_to(whole(3), 3)), ValueError, "writeable"),
    ],
)
def test_refusals_carry_a_reason(call, error, reason):
    with pytest.raises(error, match=reason):
        call()


def test_raw_bindings_have_the_headers_names_and_types():
    assert raw.dnnl_fmt_tag2str(raw.dnnl_nhwc) == b"acdb"
    assert raw.dnnl_version().contents.major == raw.DNNL_VERSION_MAJOR == 3
    assert raw.dnnl_engine_create(raw.dnnl_engine_t(), raw.dnnl_gpu, 0) == raw.dnnl_invalid_arguments
    assert b"CPU" in raw.oxidnn_last_error()
