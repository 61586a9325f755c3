"""The operations. Images are indexed (batch, channel, *spatial), whatever their order in memory."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from . import raw
from .handles import ENGINE, Array, Handle, check, choose, dims, require, suitable
from .layer import Operation, Problem

# One value for all spatial axes, or one for each.
Spatial = int | Sequence[int]
Padding = int | Sequence[int | tuple[int, int]]
Activation = Literal["relu", "relu6", "gelu", "silu", "hardswish", "sigmoid", "tanh"]

ACTIVATIONS = {
    "relu": (raw.dnnl_eltwise_relu, 0, 0),
    "relu6": (raw.dnnl_eltwise_clip, 0, 6),
    "gelu": (raw.dnnl_eltwise_gelu_erf, 0, 0),
    "silu": (raw.dnnl_eltwise_swish, 1, 0),
    "hardswish": (raw.dnnl_eltwise_hardswish, 1 / 6, 0.5),
    "sigmoid": (raw.dnnl_eltwise_logistic, 0, 0),
    "tanh": (raw.dnnl_eltwise_tanh, 0, 0),
}
SRC, WEIGHTS, BIAS = raw.DNNL_ARG_SRC, raw.DNNL_ARG_WEIGHTS, raw.DNNL_ARG_BIAS
INFERENCE = raw.dnnl_forward_inference


def creator(function: Any, before: Sequence[object], after: Sequence[object]) -> Callable[..., Handle]:
    """Calls a `*_primitive_desc_create`, whose memory descriptors stand between its other arguments."""
    return lambda *descs: Handle("primitive_desc", function, ENGINE, *before, *descs, *after)


def fused(activation: Activation | None) -> Handle | None:
    if activation is None:
        return None
    steps = Handle("post_ops", raw.dnnl_post_ops_create)
    check(raw.dnnl_post_ops_append_eltwise(steps, *choose("activation", activation, ACTIVATIONS)))
    attributes = Handle("primitive_attr", raw.dnnl_primitive_attr_create)
    check(raw.dnnl_primitive_attr_set_post_ops(attributes, steps))
    return attributes


def sum_type(x: Array) -> np.dtype[Any]:
    return np.dtype(np.int32) if x.dtype.kind in "iu" else x.dtype


def with_rank(array: Array, rank: int) -> Array:
    return array[(None,) * (rank - array.ndim)]


def grouped(weights: Array, groups: int) -> Array:
    require(groups > 0 and len(weights) % groups == 0, f"{len(weights)} output channels do not make {groups} groups")
    return weights.reshape(groups, len(weights) // groups, *weights.shape[1:]) if groups > 1 else weights


class Window:
    """The result's spatial size, and the C API's lists."""

    def __init__(self, x: Array, kernel: Spatial, stride: Spatial, padding: Padding, dilation: Spatial) -> None:
        require(3 <= x.ndim <= 5, f"x has shape {x.shape}, not (batch, channels) and 1 to 3 spatial axes")

        def each(name: str, values: Any) -> list[Any]:
            listed = list(values) if np.iterable(values) else [values] * (x.ndim - 2)
            require(len(listed) == x.ndim - 2, f"{name} needs one value, or one for each of {x.ndim - 2} axes")
            return listed

        kernels, strides, dilations = each("kernel", kernel), each("stride", stride), each("dilation", dilation)
        require(min(kernels + strides + dilations) > 0, "kernel, stride and dilation must be positive")
        sides = [np.broadcast_to(value, 2).tolist() for value in each("padding", padding)]
        axes = zip(x.shape[2:], sides, kernels, strides, dilations, strict=True)
        self.size = tuple((size + sum(pads) - (taps - 1) * gap - 1) // step + 1 for size, pads, taps, step, gap in axes)
        require(min(self.size) > 0, f"the window is larger than the padded input of shape {x.shape}")
        self.kernel, self.strides, self.gaps = dims(kernels), dims(strides), dims(gap - 1 for gap in dilations)
        self.padding = [dims(side) for side in zip(*sides, strict=True)]


@Operation
def convolution(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    stride: Spatial = 1,
    padding: Padding = 0,
    dilation: Spatial = 1,
    groups: int = 1,
    activation: Activation | None = None,
    algorithm: Literal["direct", "auto", "winograd"] = "direct",
) -> Problem:
    """Convolves with `weights` of shape (outputs, inputs / groups, *kernel). 8-bit integers give int32."""
    weights = suitable(weights)
    require(weights.ndim == x.ndim, f"weights of shape {weights.shape} do not suit x of shape {x.shape}")
    window, outputs = Window(x, weights.shape[2:], stride, padding, dilation), len(weights)
    methods = {name: getattr(raw, f"dnnl_convolution_{name}") for name in ("direct", "auto", "winograd")}
    create = creator(
        raw.dnnl_convolution_forward_primitive_desc_create,
        [INFERENCE, choose("algorithm", algorithm, methods)],
        [window.strides, window.gaps, *window.padding, fused(activation)],
    )
    inputs = {SRC: x, WEIGHTS: grouped(weights, groups), BIAS: None if bias is None else suitable(bias)}
    return Problem(inputs, (len(x), outputs, *window.size), sum_type(x), create)


def pooling(x: Array, algorithm: int, window: Window) -> Problem:
    lists = [window.strides, window.kernel, window.gaps, *window.padding, None]
    create = creator(raw.dnnl_pooling_forward_primitive_desc_create, [INFERENCE, algorithm], lists)
    return Problem({SRC: x}, (*x.shape[:2], *window.size), x.dtype, create)


@Operation
def max_pool(
    x: Array, kernel: Spatial, *, stride: Spatial | None = None, padding: Padding = 0, dilation: Spatial = 1
) -> Problem:
    """The maximum of each window. The stride defaults to the kernel."""
    return pooling(x, raw.dnnl_pooling_max, Window(x, kernel, kernel if stride is None else stride, padding, dilation))


@Operation
def average_pool(
    x: Array, kernel: Spatial, *, stride: Spatial | None = None, padding: Padding = 0, include_padding: bool = True
) -> Problem:
    """The mean of each window. The stride defaults to the kernel."""
    algorithm = raw.dnnl_pooling_avg_include_padding if include_padding else raw.dnnl_pooling_avg_exclude_padding
    return pooling(x, algorithm, Window(x, kernel, kernel if stride is None else stride, padding, 1))


@Operation
def prelu(x: Array, slope: Array | float) -> Problem:
    """Multiplies negative values by `slope`: a number, one for each channel, or an array that broadcasts to `x`."""
    slopes = np.array([slope], np.float32) if isinstance(slope, int | float) else suitable(slope)
    if slopes.ndim == 1 and x.ndim > 2:
        slopes = slopes.reshape(-1, *[1] * (x.ndim - 2))
    create = creator(raw.dnnl_prelu_forward_primitive_desc_create, [INFERENCE], [None])
    return Problem({SRC: x, WEIGHTS: with_rank(slopes, x.ndim)}, x.shape, x.dtype, create)


@Operation
def softmax(x: Array, axis: int = -1, *, log: bool = False) -> Problem:
    """The softmax along an axis, or its logarithm."""
    require(-x.ndim <= axis < x.ndim, f"x of shape {x.shape} has no axis {axis}")
    algorithm = raw.dnnl_softmax_log if log else raw.dnnl_softmax_accurate
    create = creator(raw.dnnl_softmax_forward_primitive_desc_create, [INFERENCE, algorithm], [axis % x.ndim, None])
    return Problem({SRC: x}, x.shape, x.dtype, create)


@Operation
def matmul(x: Array, weights: Array, bias: Array | None = None, *, activation: Activation | None = None) -> Problem:
    """`x @ weights + bias`, with NumPy's broadcasting. 8-bit integers give int32."""
    weights = suitable(weights)
    require(min(x.ndim, weights.ndim) > 0, "a factor needs an axis")
    rank = max(x.ndim, weights.ndim, 2)
    left, right = with_rank(x, rank), with_rank(weights[:, None] if weights.ndim == 1 else weights, rank)
    batch = tuple(other if size == 1 else size for size, other in zip(left.shape[:-2], right.shape, strict=False))
    rows, columns = left.shape[-2:-1], right.shape[-1:]
    addend = None if bias is None else suitable(bias)
    if addend is not None and min(x.ndim, weights.ndim) == 1:
        addend = np.expand_dims(with_rank(addend, 1), -1 if weights.ndim == 1 else -2)
    inputs = {SRC: left, WEIGHTS: right, BIAS: None if addend is None else with_rank(addend, rank)}
    create = creator(raw.dnnl_matmul_primitive_desc_create, [], [fused(activation)])
    shape = batch + rows * (x.ndim > 1) + columns * (weights.ndim > 1)
    return Problem(inputs, batch + rows + columns, sum_type(x), create, shape, follows_source=False)
