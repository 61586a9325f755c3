"""Runs each of OpenVINO's additions through both APIs, and compares the results with formulas in NumPy."""

import ctypes
import itertools
import math

import numpy as np
import pytest
from bindings import NUMBERS, Current, Legacy, Refused, argument

ONES, RELU = [1, 1], ("eltwise", 1.0, "eltwise_relu", 0.0, 0.0)


@pytest.fixture(scope="module")
def old(our_library):
    return Legacy(our_library)


@pytest.fixture(scope="module")
def new(our_library):
    return Current(our_library)


def whole(seed, *dims):
    return np.random.default_rng(seed).integers(-3, 4, dims).astype(np.float32)


def signs(seed, *dims):
    return np.where(whole(seed, *dims) > 0, np.float32(1), np.float32(-1))


def pack(values, axis=1):
    return np.packbits(values > 0, axis=axis, bitorder="little")


def convolve(image, weights, stride=1, pad_value=0, padding=1):
    """The weights are (groups, outputs, inputs, height, width)."""
    padded = np.pad(image, [(0, 0), (0, 0), *[(padding, padding)] * 2], constant_values=pad_value)
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[3:], (2, 3))[:, :, ::stride, ::stride]
    sums = np.einsum("ngcyxij,gocij->ngoyx", windows.reshape(len(image), len(weights), -1, *windows.shape[2:]), weights)
    return sums.reshape(len(image), -1, *sums.shape[3:])


def by_channel(values):
    return values[:, None, None]


def run_old(old, plan, inputs, result):
    """`inputs` are (values, row-major format) or memories. Gives a destination of bits as (batch, byte, y, x)."""
    memories = [
        old.reorder(
            old.wrap(*given) if isinstance(given, tuple) else given, old.memory(old.tensor(plan, "input", index))
        )
        for index, given in enumerate(inputs)
    ]
    destination = old.memory(old.tensor(plan, "dst"))
    if result.dtype != np.uint8:
        old.reorder(old.wrap(result, "nchw"), destination)
    old.run(old.primitive(plan, memories, [destination]))
    if result.dtype == np.uint8:
        return destination.buffer[: result.size].reshape(np.moveaxis(result, 1, 3).shape).transpose(0, 3, 1, 2)
    return old.reorder(destination, old.wrap(np.empty_like(result), "nchw")).buffer


def run_new(new, plan, inputs, result):
    run, fetch = new.prepare(
        plan, {argument(key) if isinstance(key, str) else key: inputs[key] for key in inputs}, result
    )
    run()
    return fetch()


def of_post_op(index, name):
    return (index + 1) * NUMBERS["DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE"] | argument(name)


def bit_stream(old, values, layout):
    """Row-major bits with nothing between the rows."""
    return old.memory(old.plan_memory(old.desc(values.shape, "bin", layout)), pack(values.ravel(), 0))


def thresholds(channels):
    """With their masks, and the bits that they make of some values."""
    limits, masks = whole(5, channels), np.int32(np.arange(channels) % 3 > 0) * np.int32(-1)
    return limits, masks, lambda values: pack((values > by_channel(limits)) == by_channel(masks != 0))


def blocked(weights, block):
    """Depthwise weights of (channels, 1, 1, 3, 3) as the fork takes them."""
    padded = np.pad(weights.reshape(-1, 9), [(0, -len(weights) % block), (0, 0)])
    return np.ascontiguousarray(padded.reshape(-1, block, 9).transpose(0, 2, 1))


@pytest.mark.parametrize("channels", [5, 64, 70])
def test_binarization(old, new, channels):
    image, (limits, masks, bits_of) = whole(1, 2, channels, 3, 4), thresholds(channels)
    image[0, :, 0, 0] = np.nan
    expected, array = bits_of(image), old.desc([channels], "f32", "x")
    descs = old.desc(image.shape, "f32", "nchw"), old.desc(image.shape, "bin"), array, array
    plan = old.plan(old.describe("binarization_forward", "forward_inference", "binarization_depthwise", *descs))
    inputs = [old.wrap(image, "nchw"), old.wrap(limits, "x"), old.wrap(masks.view(np.float32), "x")]
    assert np.array_equal(run_old(old, plan, inputs, expected), expected)
    plan = new.plan("oxidnn_binarization", new.like(image), new.like(expected), None)
    assert np.array_equal(
        run_new(new, plan, {"src": image, "thresholds": limits, "output_mask": masks}, ~expected), expected
    )


@pytest.mark.parametrize("ending", ["none", "sum", "binarization"])
@pytest.mark.parametrize("pad_value", [-1.0, 0.0, 1.0])
@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(1, 64, 40), (1, 37, 70), (3, 5, 4)])
def test_binary_convolution(old, new, groups, inputs, outputs, pad_value, ending):
    image, weights = signs(1, 2, groups * inputs, 5, 6), signs(2, groups, outputs, inputs, 3, 3)
    expected, (limits, masks, bits_of) = convolve(image, weights, 2, pad_value), thresholds(groups * outputs)
    dims, start, weights = expected.shape, whole(3, *expected.shape), weights[0] if groups == 1 else weights
    if ending != "none":
        expected = expected + 2 * start if ending == "sum" else bits_of(expected)
        start = start if ending == "sum" else ~expected
    window, binarizes = ([2, 2], None, ONES, ONES, pad_value), ending == "binarization"

    post_ops = {
        "none": [],
        "sum": [("sum", 2.0)],
        "binarization": [("binarization", "binarization_depthwise", limits, masks)],
    }
    descs = old.desc(image.shape, "bin"), old.desc(weights.shape, "bin"), old.desc(dims, "bin" if binarizes else "f32")
    operation = old.describe(
        "dilated_binary_convolution_forward", "forward_inference", "binary_convolution_direct", *descs, *window
    )
    given = [(image, "nchw"), bit_stream(old, weights, "oihw" if groups == 1 else "goihw")]
    assert np.array_equal(run_old(old, old.plan(operation, old.attributes(*post_ops[ending])), given, start), expected)

    given = {"src": pack(image), "weights": pack(weights, -3)}
    descs = [*map(new.like, given.values()), new.like(start)]
    attributes = new.attributes(("sum", 2.0, 0, "f32")) if ending == "sum" else None
    plan = new.plan("oxidnn_binary_convolution", groups * inputs, *descs, *window, binarizes, attributes)
    assert np.array_equal(
        run_new(new, plan, given | ({"thresholds": limits, "output_mask": masks} if binarizes else {}), start), expected
    )


@pytest.mark.parametrize("binarizes", [False, True])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("base", ["f32", "bin"])
def test_depthwise_convolution_post_op(old, new, base, stride, binarizes):
    image, weights = signs(1, 2, 32, 7, 6), signs(2, 20, 32, 1, 1)
    filters, biases, slopes, (limits, masks, bits_of) = (
        whole(3, 20, 1, 1, 3, 3),
        whole(4, 20),
        whole(6, 20),
        thresholds(20),
    )
    expected = convolve(convolve(image, weights[None], padding=0).clip(0), filters, stride) + by_channel(biases)
    floats = np.where(expected < 0, expected * by_channel(slopes), expected)
    expected, zeros = bits_of(floats) if binarizes else floats, [0, 0]

    descs = old.desc(image.shape, base), old.desc(weights.shape, base, "OhIw16o32i" if base == "bin" else "any")
    final, lowered = (
        old.desc(floats.shape, "bin" if binarizes else "f32", "nhwc"),
        [floats.shape[2] - 7, floats.shape[3] - 6],
    )
    if base == "bin":
        arguments = "dilated_binary_convolution_forward", "forward_inference", "binary_convolution_direct"
        operation = old.describe(*arguments, *descs, final, ONES, None, zeros, lowered, 0.0)
    else:
        arguments = "convolution_forward", "forward_inference", "convolution_direct"
        operation = old.describe(*arguments, *descs, None, final, ONES, zeros, lowered, "padding_zero")
    arranged = blocked(filters, 16 if base == "bin" else 8)
    post_ops = [
        RELU,
        ("dw_conv", 7, 6, 3, 3, stride, stride, "f32", arranged, biases),
        ("depthwise", "depthwise_prelu", slopes, None),
    ]
    attributes = old.attributes(*post_ops, *[("binarization", "binarization_depthwise", limits, masks)] * binarizes)
    given = [(image, "nchw"), bit_stream(old, weights, "oihw") if base == "bin" else (weights, "oihw")]
    assert np.array_equal(run_old(old, old.plan(operation, attributes), given, np.zeros_like(expected)), expected)
    if (base, stride, binarizes) == ("f32", 2, False):
        with pytest.raises(Refused, match="invalid_arguments"):
            old.plan(operation)

    attributes = new.attributes(
        ("eltwise", "eltwise_relu", 0.0, 0.0), ("dw", "f32", "f32", "f32", 3, stride, 1), ("prelu", 2)
    )
    fused = NUMBERS["DNNL_ARG_ATTR_POST_OP_DW"]
    given = {fused | argument("weights"): filters, fused | argument("bias"): biases, of_post_op(2, "weights"): slopes}
    if base == "bin":
        given |= {"src": pack(image), "weights": pack(weights)} | (
            {"thresholds": limits, "output_mask": masks} if binarizes else {}
        )
        descs = new.like(given["src"]), new.like(given["weights"]), new.like(expected)
        plan = new.plan("oxidnn_binary_convolution", 32, *descs, ONES, None, zeros, zeros, 0.0, binarizes, attributes)
    else:
        given, expected = given | {"src": image, "weights": weights}, floats
        descs = new.like(image), new.like(weights), None, new.desc([2, 20, 7, 6])
        plan = new.plan(
            "convolution_forward",
            "forward_inference",
            "convolution_direct",
            *descs,
            ONES,
            None,
            zeros,
            zeros,
            attributes,
        )
    assert np.array_equal(run_new(new, plan, given, np.zeros_like(expected)), expected)


def test_depthwise_convolution_after_int8(old):
    image, weights, filters = abs(whole(1, 1, 8, 5, 5)), whole(2, 12, 8, 1, 1), whole(3, 12, 1, 1, 3, 3)
    first, second, scale = np.int32(whole(4, 12)), np.int32(whole(5, 12)), np.float32([2.75])
    hidden = np.rint((convolve(image, weights[None], padding=0) + by_channel(first)) * scale).clip(0, 255)
    expected = np.float32(convolve(hidden, filters) + by_channel(second))
    descs = old.desc(image.shape, "u8"), old.desc(weights.shape, "s8"), old.desc([12], "s32"), old.desc(expected.shape)
    operation = old.describe(
        "convolution_forward", "forward_inference", "convolution_direct", *descs, ONES, [0, 0], None, "padding_zero"
    )
    arranged = blocked(np.int8(filters), 8)
    attributes = old.attributes(("dw_conv", 5, 5, 3, 3, 1, 1, "u8", arranged, second))
    old.call("primitive_attr_set_output_scales", attributes, 1, 0, scale)
    given = [(image, "nchw"), (weights, "oihw"), (first, "x")]
    assert np.array_equal(run_old(old, old.plan(operation, attributes), given, np.zeros_like(expected)), expected)


def sample(plane, y, x):
    """Bilinear, with zeros around the plane."""
    rows, columns = (
        (1 - abs(np.arange(size) - place)).clip(0) for size, place in zip(plane.shape[1:], (y, x), strict=True)
    )
    return np.einsum("cyx,y,x->c", plane, rows, columns)


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("fades", [False, True])
@pytest.mark.parametrize(("groups", "deformable_groups"), [(1, 1), (2, 4)])
def test_deformable_convolution(old, new, groups, deformable_groups, fades, has_mask):
    image, weights, bias = whole(1, 1, 8, 4, 5), whole(2, groups, 3, 8 // groups, 3, 3), whole(3, 3 * groups)
    offsets, mask = whole(4, 1, 18 * deformable_groups, 4, 5) * 0.75, whole(5, 1, 9 * deformable_groups, 4, 5)
    samples = np.zeros((deformable_groups, 8 // deformable_groups, 9, 4, 5))
    for group, tap, row, column in itertools.product(range(deformable_groups), range(9), range(4), range(5)):
        plane = 9 * group + tap
        y, x = offsets[0, 2 * plane : 2 * plane + 2, row, column] + [row - 1 + tap // 3, column - 1 + tap % 3]
        if fades or (0 <= y < 4 and 0 <= x < 5):
            value = sample(np.split(image[0], deformable_groups)[group], *((y, x) if fades else (min(y, 3), min(x, 4))))
            samples[group, :, tap, row, column] = value * (mask[0, plane, row, column] if has_mask else 1)
    sums = np.einsum("gkyx,gok->goyx", samples.reshape(groups, -1, 4, 5), weights.reshape(groups, 3, -1))
    expected, weights = np.float32(sums.reshape(1, -1, 4, 5) + by_channel(bias)), weights[0] if groups == 1 else weights

    sources = [image, offsets, mask][: 2 + has_mask]
    descs = np.concatenate([old.desc(source.shape) for source in sources])
    others = old.desc(weights.shape), old.desc(bias.shape), old.desc(expected.shape)
    algorithm, window = "deformable_convolution_" + ("fade" if fades else "direct"), (ONES, [0, 0], ONES, ONES)
    arguments = algorithm, descs, len(sources), *others, *window, "padding_zero", deformable_groups
    plan = old.plan(old.describe("deformable_convolution_forward", "forward_inference", *arguments))
    descs[:] = 0
    given = [*((source, "nchw") for source in sources), (weights, "oihw" if groups == 1 else "goihw"), (bias, "x")]
    assert np.array_equal(run_old(old, plan, given, np.zeros_like(expected)), expected)

    descs = (
        new.like(image),
        new.like(offsets),
        new.like(mask) if has_mask else None,
        *map(new.like, [weights, bias, expected]),
    )
    plan = new.plan(
        "oxidnn_deformable_convolution",
        *descs,
        *window,
        deformable_groups,
        "oxidnn_border_" + ("fade" if fades else "clamp"),
        None,
    )
    given = dict(zip(["src", "offsets", "mask"], sources, strict=False)) | {"weights": weights, "bias": bias}
    assert np.array_equal(run_new(new, plan, given, np.zeros_like(expected)), expected)


def pooled_region(image, algorithm, box):
    """Three by three outputs, at a spatial scale of 1/4."""
    result = np.zeros((len(image), 3, 3), np.float32)
    for row, column in itertools.product(range(3), repeat=2):
        if algorithm == "bilinear":
            y, x = (
                (box[axis] + index / 2 * (box[axis + 2] - box[axis])) * 8 for axis, index in ((1, row), (0, column))
            )
            result[:, row, column] = sample(image, y, x) * (0 <= y <= 8 and 0 <= x <= 8)
            continue
        bins = []
        for axis, index in ((1, row), (0, column)):
            first, last = (int(math.copysign(abs(end) / 4 + 0.5, end)) for end in box[axis::2])
            length = max(last - first + 1, 1)
            bins.append(slice(max(first + index * length // 3, 0), max(first - (index + 1) * length // -3, 0)))
        cells = image[:, bins[0], bins[1]]
        result[:, row, column] = cells.max((1, 2)) if cells.size else 0
    return result


@pytest.mark.parametrize("layout", ["any", "nchw", "nChw8c"])
@pytest.mark.parametrize("algorithm", ["max", "bilinear"])
def test_roi_pooling(old, new, algorithm, layout):
    image, corners = whole(1, 2, 19, 9, 9), np.random.default_rng(2).integers(-1, 10, (12, 4))
    regions = np.float32(np.hstack([[[0], [1]] * 5 + [[-1], [7]], corners * (5 if algorithm == "max" else 0.125)]))
    expected = np.zeros((12, 19, 3, 3), np.float32)
    expected[:10] = [pooled_region(image[int(region[0])], algorithm, region[1:]) for region in regions[:10]]
    scale, stray = ctypes.c_double(0.25), np.where(regions == -1, np.float32(2), regions)

    descs = np.concatenate([old.desc(image.shape, "f32", layout), old.desc(regions.shape, "f32", "nc")])
    arguments = f"roi_pooling_{algorithm}", descs, 2, old.desc(expected.shape), 3, 3, scale
    plan = old.plan(old.describe("roi_pooling_forward", "forward_inference", *arguments))
    assert np.array_equal(run_old(old, plan, [(image, "nchw"), (regions, "nc")], expected + 1), expected)
    with pytest.raises(Refused, match="invalid_arguments"):
        run_old(old, plan, [(image, "nchw"), (stray, "nc")], expected)

    plan = new.plan(
        "oxidnn_roi_pooling", f"oxidnn_roi_{algorithm}", *map(new.like, [image, regions, expected]), scale, None
    )
    assert np.array_equal(run_new(new, plan, {"src": image, "rois": regions}, expected + 1), expected)
    with pytest.raises(Refused, match="does not exist"):
        run_new(new, plan, {"src": image, "rois": stray}, expected)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("algorithm", ["scale_shift", "prelu"])
def test_scale_shift_and_prelu(old, new, algorithm, layout):
    image, factors, shifts = whole(1, 2, 19, 3, 4), whole(2, 19), whole(3, 19)
    scaled = image * by_channel(factors)
    expected = scaled + by_channel(shifts) if algorithm == "scale_shift" else np.where(image < 0, scaled, image)

    data, array = old.desc(image.shape, "f32", layout), old.desc([19], "f32", "x")
    plan = old.plan(
        old.describe("depthwise_forward", "forward_inference", f"depthwise_{algorithm}", data, data, array, array)
    )
    assert np.array_equal(run_old(old, plan, [(image, "nchw"), (factors, "x"), (shifts, "x")], image), expected)
    identity, zeros = np.eye(19, dtype=np.float32)[:, :, None, None], [0, 0]
    descs = data, old.desc(identity.shape), None, data
    operation = old.describe(
        "convolution_forward", "forward_inference", "convolution_direct", *descs, ONES, zeros, zeros, "padding_zero"
    )
    late = np.zeros_like(factors)
    plan = old.plan(operation, old.attributes(("depthwise", f"depthwise_{algorithm}", late, shifts)))
    late[:] = factors
    assert np.array_equal(run_old(old, plan, [(image, "nchw"), (identity, "oihw")], image), expected)

    data, factors, shifts = new.desc(image.shape, "f32", "abcd"), by_channel(factors)[None], by_channel(shifts)[None]
    if algorithm == "prelu":
        plan, given = (
            new.plan("prelu_forward", "forward_inference", data, new.plain(factors), data, None),
            {"weights": factors},
        )
    else:
        plan = new.plan(
            "binary",
            "binary_mul",
            data,
            new.plain(factors),
            data,
            new.attributes(("binary", "binary_add", new.plain(shifts))),
        )
        given = {"src_1": factors, of_post_op(0, "src_1"): shifts}
    assert np.array_equal(run_new(new, plan, given | {"src": image}, image), expected)


@pytest.mark.parametrize("name", ["clamp", "exp", "not"])
def test_functions(old, new, name):
    image, gradient = whole(1, 2, 5, 3, 4), whole(2, 2, 5, 3, 4)
    expected, slope = {
        "clamp": (image.clip(-1, 2), (image > -1) & (image < 2)),
        "exp": (np.exp(image), np.exp(image)),
        "not": (np.float32(image == 0), None),
    }[name]
    data = old.desc(image.shape, "f32", "nChw8c")
    plan = old.plan(old.describe("eltwise_forward", "forward_training", f"eltwise_{name}", data, 2.0, -1.0))
    assert np.allclose(run_old(old, plan, [(image, "nchw")], image), expected, 1e-6, 0)
    if slope is None:
        with pytest.raises(Refused, match="invalid_arguments"):
            old.describe("eltwise_backward", "eltwise_not", data, data, 0.0, 0.0)
    else:
        plan = old.plan(old.describe("eltwise_backward", f"eltwise_{name}", data, data, 2.0, -1.0), None, plan)
        *inputs, result = (
            old.reorder(old.wrap(values, "nchw"), old.memory(old.plan_memory(data)))
            for values in (image, gradient, image)
        )
        old.run(old.primitive(plan, inputs, [result]))
        assert np.allclose(old.reorder(result, old.wrap(image.copy(), "nchw")).buffer, slope * gradient, 1e-6, 0)

    data, zero = new.plain(image), np.zeros((1, 1, 1, 1), np.float32)
    if name == "not":
        plan, given = new.plan("binary", "binary_eq", data, new.plain(zero), data, None), {"src_1": zero}
    else:
        algorithm = "eltwise_clip" if name == "clamp" else "eltwise_exp"
        plan, given = new.plan("eltwise_forward", "forward_inference", algorithm, data, data, -1.0, 2.0, None), {}
    assert np.allclose(run_new(new, plan, given | {"src": image}, image), expected, 1e-6, 0)


@pytest.mark.parametrize(("layout", "outputs"), [("OhIw8o32i", 8), ("OhIw16o32i", 16)])
def test_binary_weights_are_where_the_fork_has_them(old, layout, outputs):
    weights = signs(1, 19, 37, 2, 3)
    packed = old.reorder(
        bit_stream(old, weights, "oihw"), old.memory(old.plan_memory(old.desc(weights.shape, "bin", layout)))
    )
    padded = np.pad(weights, [(0, -19 % outputs), (0, 27), (0, 0), (0, 0)]).reshape(-1, outputs, 2, 32, 2, 3)
    assert packed.buffer.size == padded.size
    assert np.array_equal(packed.buffer[: padded.size // 8], pack(padded.transpose(0, 4, 2, 5, 1, 3).ravel(), 0))


def test_shapes_that_the_fork_left_unchecked_are_refused(old):
    bits, floats, window = old.desc([1, 32, 4, 4], "bin"), old.desc([1, 8, 4, 4]), (ONES, None, [0, 0], None)
    regions = np.concatenate([floats, old.desc([2, 5])])
    for name, algorithm, *arguments in [
        (
            "dilated_binary_convolution",
            "binary_convolution_direct",
            bits,
            old.desc([8, 31, 1, 1], "bin"),
            floats,
            *window,
            0.0,
        ),
        (
            "dilated_binary_convolution",
            "binary_convolution_direct",
            bits,
            old.desc([8, 32, 1, 1], "bin"),
            floats,
            *window,
            0.5,
        ),
        ("depthwise", "depthwise_prelu", floats, floats, old.desc([7]), None),
        ("binarization", "binarization_depthwise", floats, bits, old.desc([8]), old.desc([8])),
        ("roi_pooling", "roi_pooling_max", regions, 2, old.desc([3, 8, 2, 2]), 2, 2, ctypes.c_double(1)),
        ("roi_pooling", "roi_pooling_max", regions, 2, old.desc([2, 8, 2, 2]), 2, 3, ctypes.c_double(1)),
        (
            "deformable_convolution",
            "deformable_convolution_direct",
            np.concatenate([floats, floats]),
            2,
            old.desc([8, 8, 1, 1]),
            None,
            floats,
            *window,
            "padding_zero",
            1,
        ),
    ]:
        with pytest.raises(Refused, match="invalid_arguments"):
            old.describe(f"{name}_forward", "forward_inference", algorithm, *arguments)


def test_verbose_lines_have_the_old_format(old, capfd):
    old.call("set_verbose", 1)
    old.reorder(old.wrap(whole(1, 1, 2, 3, 4), "nchw"), old.wrap(whole(1, 1, 2, 3, 4), "nhwc"))
    old.call("set_verbose", 0)
    prefix, event, kind, _, _, formats, _, dims, milliseconds = capfd.readouterr().out.splitlines()[-1].split(",")
    assert (prefix, event, kind, formats, dims) == (
        "mkldnn_verbose",
        "exec",
        "reorder",
        "in:f32_nchw out:f32_nhwc",
        "1x2x3x4",
    )
    assert float(milliseconds) > 0
