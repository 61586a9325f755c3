"""Layers of real networks that use the added operations, and how each library runs them.

Each method gives a call that runs the operator once in the library's own layouts, and one that fetches its result.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from bindings import Array, Current, argument

Calls = tuple[Callable[[], object], Callable[[], Array]]
# An OpenVINO graph's last node, its parameters with their values, and the type of the node that is timed.
Graph = tuple[Any, list[tuple[Any, Array]], str]


def normal(seed: int, *dims: int) -> Array:
    return np.random.default_rng(seed).standard_normal(dims, np.float32)


def pack(signs: Array) -> Array:
    return np.packbits(signs > 0, axis=1, bitorder="little")


def parameters(ops: Any, *arrays: Array) -> list[tuple[Any, Array]]:
    return [(ops.parameter(array.shape, np.float32), array) for array in arrays]


@dataclass
class BinaryConvolution:
    inputs: int
    outputs: int
    size: int
    kernel: int
    stride: int

    def tensors(self) -> tuple[Array, Array, list[list[int]]]:
        window = [[self.stride] * 2, [self.kernel // 2] * 2, [self.kernel // 2] * 2]
        image = normal(1, 1, self.inputs, self.size, self.size)
        return image, normal(2, self.outputs, self.inputs, self.kernel, self.kernel), window

    def ours(self, library: Current) -> Calls:
        (image, weights, (strides, *padding)), size = self.tensors(), self.size // self.stride
        arrays = [pack(image), pack(weights), np.zeros((1, self.outputs, size, size), np.float32)]
        descs = map(library.like, arrays)
        plan = library.plan("oxidnn_binary_convolution", self.inputs, *descs, strides, None, *padding, 0.0, 0, None)
        return library.prepare(plan, {argument("src"): arrays[0], argument("weights"): arrays[1]}, arrays[2])

    def openvino(self, ov: Any, ops: Any) -> Graph:
        image, weights, window = self.tensors()
        given, limits = parameters(ops, image), np.zeros((1, self.inputs, 1, 1), np.float32)
        bits = ops.fake_quantize(given[0][0], limits, limits, limits, limits + 1, 2)
        packed = ov.Tensor(ov.Type.u1, weights.shape)
        packed.data[:] = np.packbits(weights.ravel() > 0, bitorder="little")
        node = ops.binary_convolution(bits, ov.op.Constant(packed), *window, [1, 1], "xnor-popcount", 0.0)
        return node, given, "BinaryConvolution"


@dataclass
class Binarization:
    channels: int
    size: int

    def ours(self, library: Current) -> Calls:
        image = normal(1, 1, self.channels, self.size, self.size)
        plan = library.plan("oxidnn_binarization", library.like(image), library.like(pack(image)), None)
        arrays = {
            "src": image,
            "thresholds": np.zeros(self.channels, np.float32),
            "output_mask": np.full(self.channels, -1, np.int32),
        }
        run, fetch = library.prepare(plan, {argument(name): array for name, array in arrays.items()}, pack(-image))
        # OpenVINO keeps its bits to itself, so they are compared after a convolution.
        weights = np.sign(normal(2, 16, self.channels, 1, 1))[:, :, 0, 0]
        return run, lambda: np.einsum("oc,nchw->nohw", weights, 2.0 * np.unpackbits(fetch(), 1, bitorder="little") - 1)

    def openvino(self, ov: Any, ops: Any) -> Graph:
        return *BinaryConvolution(self.channels, 16, self.size, 1, 1).openvino(ov, ops)[:2], "FakeQuantize"


@dataclass
class Deformable:
    """3 x 3 with a mask, as in DCNv2."""

    channels: int
    height: int
    width: int

    def tensors(self) -> list[Array]:
        image, offsets, mask = (
            normal(seed, 1, planes, self.height, self.width) for seed, planes in enumerate([self.channels, 18, 9])
        )
        return [image, 2 * offsets, 1 / (1 + np.exp(mask)), normal(3, self.channels, self.channels, 3, 3)]

    def ours(self, library: Current) -> Calls:
        arrays, ones = self.tensors(), [1, 1]
        descs = [*map(library.like, arrays), None, library.like(arrays[0])]
        plan = library.plan(
            "oxidnn_deformable_convolution", *descs, ones, None, ones, ones, 1, "oxidnn_border_fade", None
        )
        numbers = map(argument, ["src", "offsets", "mask", "weights"])
        return library.prepare(plan, dict(zip(numbers, arrays, strict=True)), arrays[0])

    def openvino(self, _: Any, ops: Any) -> Graph:
        (*arrays, weights), ones = self.tensors(), [1, 1]
        given = parameters(ops, *arrays)
        image, offsets, mask = (parameter for parameter, _ in given)
        node = ops.deformable_convolution(
            image, offsets, weights, ones, ones, ones, ones, mask, bilinear_interpolation_pad=True
        )
        return node, given, "DeformableConvolution"

    def torchvision(self, torch: Any, ops: Any) -> Callable[[], Any]:
        image, offsets, mask, weights = map(torch.from_numpy, self.tensors())
        return lambda: ops.deform_conv2d(image, offsets, weights, padding=1, mask=mask)


@dataclass
class RegionPooling:
    """300 boxes of 32 to 512 pixels a side in an image of 600 x 800, whose features have a stride of 16."""

    channels: int
    pooled: int

    def tensors(self) -> tuple[Array, Array]:
        seeded, limits = np.random.default_rng(2), np.array([799, 599])
        sides = 2 ** seeded.uniform(5, 9, (300, 2))
        corners = seeded.random((300, 2)) * (limits - sides)
        return normal(1, 1, self.channels, 38, 50), np.hstack([np.zeros((300, 1)), corners, corners + sides]).astype(
            np.float32
        )

    def describe(self, library: Current, algorithm: str, image: Array, boxes: Array) -> Calls:
        result = np.zeros((len(boxes), self.channels, self.pooled, self.pooled), np.float32)
        descs = map(library.like, [image, boxes, result])
        plan = library.plan("oxidnn_roi_pooling", algorithm, *descs, ctypes.c_double(1 / 16), None)
        return library.prepare(plan, {argument("src"): image, argument("rois"): boxes}, result)


class RegionMaximum(RegionPooling):
    def ours(self, library: Current) -> Calls:
        return self.describe(library, "oxidnn_roi_max", *self.tensors())

    def openvino(self, _: Any, ops: Any) -> Graph:
        given = parameters(ops, *self.tensors())
        return ops.roi_pooling(given[0][0], given[1][0], [self.pooled] * 2, 1 / 16, "max"), given, "ROIPooling"

    def torchvision(self, torch: Any, ops: Any) -> Callable[[], Any]:
        image, boxes = map(torch.from_numpy, self.tensors())
        return lambda: ops.roi_pool(image, boxes, self.pooled, 1 / 16)


class RegionBilinear(RegionPooling):
    def fractions(self) -> tuple[Array, Array]:
        image, boxes = self.tensors()
        return image, boxes / np.array([1, 800, 600, 800, 600], np.float32)

    def ours(self, library: Current) -> Calls:
        return self.describe(library, "oxidnn_roi_bilinear", *self.fractions())

    def openvino(self, _: Any, ops: Any) -> Graph:
        given = parameters(ops, *self.fractions())
        return ops.roi_pooling(given[0][0], given[1][0], [self.pooled] * 2, 1.0, "bilinear"), given, "ROIPooling"


LAYERS: dict[str, Any] = {
    "binary 3x3, 64 at 56x56": BinaryConvolution(64, 64, 56, 3, 1),
    "binary 3x3 / 2, 64 to 128 at 56x56": BinaryConvolution(64, 128, 56, 3, 2),
    "binary 3x3, 128 at 28x28": BinaryConvolution(128, 128, 28, 3, 1),
    "binary 3x3, 256 at 14x14": BinaryConvolution(256, 256, 14, 3, 1),
    "binary 3x3, 512 at 7x7": BinaryConvolution(512, 512, 7, 3, 1),
    "binary 1x1, 1024 to 256 at 14x14": BinaryConvolution(1024, 256, 14, 1, 1),
    "binarization, 64 at 56x56": Binarization(64, 56),
    "binarization, 256 at 56x56": Binarization(256, 56),
    "deformable 3x3, 128 at 100x152": Deformable(128, 100, 152),
    "deformable 3x3, 256 at 50x76": Deformable(256, 50, 76),
    "deformable 3x3, 512 at 25x38": Deformable(512, 25, 38),
    "ROI max, 256 to 6x6": RegionMaximum(256, 6),
    "ROI max, 512 to 7x7": RegionMaximum(512, 7),
    "ROI bilinear, 576 to 14x14": RegionBilinear(576, 14),
}
