"""The operations that oneDNN lacks. Bits are uint8 with eight channels in each, the first in the lowest bit."""

from typing import Literal

import numpy as np

from . import raw
from .handles import Array, Handle, choose, require, suitable
from .layer import Operation, Problem
from .operations import BIAS, SRC, WEIGHTS, Activation, Padding, Spatial, Window, creator, fused, grouped


@Operation
def binarize(x: Array, threshold: Array | float = 0.0, *, above: Array | bool = True) -> Problem:
    """Sets the bit where `(x > threshold) == above`. Both are one value, or one for each channel."""
    require(x.ndim > 1, f"x of shape {x.shape} has no channel axis")
    batch, channels, *size = x.shape
    thresholds = np.broadcast_to(threshold, channels).astype(np.float32)
    masks = -np.broadcast_to(above, channels).astype(bool).astype(np.int32)

    def create(source: Handle, _thresholds: Handle, _masks: Handle, result: Handle) -> Handle:
        return creator(raw.oxidnn_binarization_primitive_desc_create, [], [None])(source, result)

    inputs: dict[int, Array | None] = {SRC: x, raw.OXIDNN_ARG_THRESHOLDS: thresholds, raw.OXIDNN_ARG_OUTPUT_MASK: masks}
    return Problem(inputs, (batch, -(-channels // 8), *size), np.dtype(np.uint8), create)


@Operation
def binary_convolution(
    x: Array,
    weights: Array,
    channels: int,
    *,
    stride: Spatial = 1,
    padding: Padding = 0,
    dilation: Spatial = 1,
    groups: int = 1,
    pad_value: Literal[-1, 0, 1] = 0,
    activation: Activation | None = None,
) -> Problem:
    """Convolves `channels` bits in each pixel with bits, both standing for -1 and +1, into float32."""
    weights = suitable(weights)
    require(weights.ndim == x.ndim, f"weights of shape {weights.shape} do not suit x of shape {x.shape}")
    require(0 < channels <= 8 * x.shape[1], f"x of shape {x.shape} does not hold {channels} channels")
    window = Window(x, weights.shape[2:], stride, padding, dilation)
    create = creator(
        raw.oxidnn_binary_convolution_primitive_desc_create,
        [channels],
        [window.strides, window.gaps, *window.padding, pad_value, False, fused(activation)],
    )
    dims = len(x), len(weights), *window.size
    return Problem({SRC: x, WEIGHTS: grouped(weights, groups)}, dims, np.dtype(np.float32), create)


@Operation
def deformable_convolution(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    offsets: Array | None = None,
    mask: Array | None = None,
    stride: Spatial = 1,
    padding: Padding = 0,
    dilation: Spatial = 1,
    groups: int = 1,
    border: Literal["fade", "clamp"] = "fade",
    activation: Activation | None = None,
) -> Problem:
    """Convolves with taps that `offsets` shifts and `mask` scales, both shaped as for torchvision's `deform_conv2d`."""
    if offsets is None:
        raise TypeError("offsets must be given, to the operation or to each call of its layer")
    weights, offsets = suitable(weights), suitable(offsets)
    require(x.ndim == weights.ndim == offsets.ndim == 4, "x, weights and offsets need four axes")
    window = Window(x, weights.shape[2:], stride, padding, dilation)
    deformable_groups = offsets.shape[1] // (2 * weights.shape[2] * weights.shape[3])
    edge = choose("border", border, {"fade": raw.oxidnn_border_fade, "clamp": raw.oxidnn_border_clamp})
    create = creator(
        raw.oxidnn_deformable_convolution_primitive_desc_create,
        [],
        [window.strides, window.gaps, *window.padding, deformable_groups, edge, fused(activation)],
    )
    inputs = {
        SRC: x,
        raw.OXIDNN_ARG_OFFSETS: offsets,
        raw.OXIDNN_ARG_MASK: None if mask is None else suitable(mask),
        WEIGHTS: grouped(weights, groups),
        BIAS: None if bias is None else suitable(bias),
    }
    return Problem(inputs, (len(x), len(weights), *window.size), x.dtype, create)


@Operation
def roi_pool(
    x: Array,
    size: int | tuple[int, int],
    *,
    regions: Array | None = None,
    scale: float = 1.0,
    method: Literal["max", "bilinear"] = "max",
) -> Problem:
    """Pools each row of `regions`, which is an image's index, left, top, right and bottom, to `size`."""
    if regions is None:
        raise TypeError("regions must be given, to the operation or to each call of its layer")
    regions = suitable(regions)
    require((x.ndim, regions.ndim) == (4, 2), "x needs four axes, and regions two")
    algorithm = choose("method", method, {"max": raw.oxidnn_roi_max, "bilinear": raw.oxidnn_roi_bilinear})
    create = creator(raw.oxidnn_roi_pooling_primitive_desc_create, [algorithm], [scale, None])
    dims = len(regions), x.shape[1], *np.broadcast_to(size, 2).tolist()
    return Problem({SRC: x, raw.OXIDNN_ARG_ROIS: regions}, dims, x.dtype, create)
