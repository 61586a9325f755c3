#!/usr/bin/env python3
"""Classify an image with the pretrained timm/resnet18.a1_in1k, calling oneDNN's C API through ctypes.

Prints the five likeliest ImageNet classes. Needs numpy, pillow, safetensors and huggingface_hub.
"""

import argparse
import ctypes
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file

Tensor = NDArray[np.float32]

# From dnnl_types.h.
CPU, IN_ORDER, F32, ANY, INFERENCE = 1, 1, 3, 1, 96
DIRECT, RELU, MAX_POOLING, AVERAGE_POOLING = 0x1, 0x20, 0x1FF, 0x3FF
SRC, DST, WEIGHTS, BIAS = 1, 17, 33, 41
QUERY_EXEC_ARG_MD = 255
ALLOCATE = c_void_p(-1)


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def dims(*values: int) -> ctypes.Array[c_int64]:
    return (c_int64 * 12)(*values)


class Library:
    """Layers on numpy arrays in nchw. For brevity, handles are left for the process's end to free."""

    def __init__(self, path: Path) -> None:
        self.dnnl = ctypes.CDLL(str(path.resolve()))
        self.dnnl.dnnl_primitive_desc_query_md.restype = c_void_p
        self.engine = self.new("engine_create", CPU, c_size_t(0))
        self.stream = self.new("stream_create", self.engine, IN_ORDER)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.dnnl, f"dnnl_{name}")(*arguments):
            raise RuntimeError(f"dnnl_{name} returned {status}; ONEDNN_VERBOSE=all prints the reason")

    def new(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def describe(self, array: Tensor, *, any_layout: bool = False) -> c_void_p:
        tag = ANY if any_layout else ANY + array.ndim  # a, ab, abc and abcd follow `any`
        return self.new("memory_desc_create_with_tag", array.ndim, dims(*array.shape), F32, tag)

    def wrap(self, array: Tensor) -> c_void_p:
        return self.new("memory_create", self.describe(array), self.engine, c_void_p(array.ctypes.data))

    def execute(self, layer: c_void_p, memories: dict[int, c_void_p]) -> None:
        arguments = (Argument * len(memories))(*(Argument(*pair) for pair in memories.items()))
        self.call("primitive_execute", self.new("primitive_create", layer), self.stream, len(memories), arguments)
        self.call("stream_wait", self.stream)

    def packed_weights(self, layer: c_void_p, weights: Tensor) -> c_void_p:
        wanted = c_void_p(self.dnnl.dnnl_primitive_desc_query_md(layer, QUERY_EXEC_ARG_MD, WEIGHTS))
        packed = self.new("memory_create", wanted, self.engine, ALLOCATE)
        plain = self.describe(weights)
        reorder = self.new("reorder_primitive_desc_create", plain, self.engine, wanted, self.engine, None)
        self.execute(reorder, {SRC: self.wrap(weights), DST: packed})
        return packed

    def weighted(self, kind: str, tensors: tuple[Tensor, ...], before: list[int], after: list[object]) -> Tensor:
        """Runs a layer on (source, weights, bias, destination), which its C function takes between other values."""
        source, weights, bias, out = tensors
        described = [self.describe(tensor, any_layout=tensor is weights) for tensor in tensors]
        layer = self.new(f"{kind}_forward_primitive_desc_create", self.engine, INFERENCE, *before, *described, *after)
        memories = {SRC: self.wrap(source), BIAS: self.wrap(bias), DST: self.wrap(out)}
        self.execute(layer, memories | {WEIGHTS: self.packed_weights(layer, weights)})
        return out

    def convolution(
        self, x: Tensor, weights: Tensor, bias: Tensor, stride: int, *, relu: bool = True, plus: Tensor | None = None
    ) -> Tensor:
        operations, attributes = self.new("post_ops_create"), self.new("primitive_attr_create")
        if plus is not None:
            self.call("post_ops_append_sum", operations, c_float(1), 0, 0)
        if relu:
            self.call("post_ops_append_eltwise", operations, RELU, c_float(0), c_float(0))
        self.call("primitive_attr_set_post_ops", attributes, operations)
        side, padding = x.shape[2] // stride, dims(*[weights.shape[2] // 2] * 2)
        out = np.empty((len(x), len(weights), side, side), np.float32) if plus is None else plus.copy()
        window: list[object] = [dims(stride, stride), None, padding, padding, attributes]
        return self.weighted("convolution", (x, weights, bias, out), [DIRECT], window)

    def pooling(self, x: Tensor, algorithm: int, kernel: int, stride: int, padding: int) -> Tensor:
        side = (x.shape[2] + 2 * padding - kernel) // stride + 1
        out = np.empty((*x.shape[:2], side, side), np.float32)
        tensors = self.describe(x), self.describe(out)
        window = (dims(value, value) for value in (stride, kernel, 0, padding, padding))
        name = "pooling_forward_primitive_desc_create"
        layer = self.new(name, self.engine, INFERENCE, algorithm, *tensors, *window, None)
        self.execute(layer, {SRC: self.wrap(x), DST: self.wrap(out)})
        return out

    def inner_product(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        out = np.empty((len(x), len(weights)), np.float32)
        return self.weighted("inner_product", (x.reshape(len(x), -1), weights, bias, out), [], [None])


def resnet18(library: Library, images: Tensor) -> Tensor:
    """The logits of each image."""
    saved = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def folded(convolution: str, norm: str) -> tuple[Tensor, Tensor]:
        scale = saved[f"{norm}.weight"] / np.sqrt(saved[f"{norm}.running_var"] + 1e-5)
        bias = saved[f"{norm}.bias"] - scale * saved[f"{norm}.running_mean"]
        return saved[f"{convolution}.weight"] * scale[:, None, None, None], bias

    x = library.convolution(images, *folded("conv1", "bn1"), 2)
    x = library.pooling(x, MAX_POOLING, 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shortcut, stride = x, 1
        if f"{block}.downsample.0.weight" in saved:
            stride = 2
            shortcut = library.convolution(x, *folded(f"{block}.downsample.0", f"{block}.downsample.1"), 2, relu=False)
        x = library.convolution(x, *folded(f"{block}.conv1", f"{block}.bn1"), stride)
        x = library.convolution(x, *folded(f"{block}.conv2", f"{block}.bn2"), 1, plus=shortcut)
    x = library.pooling(x, AVERAGE_POOLING, x.shape[2], 1, 0)
    return library.inner_product(x, saved["fc.weight"], saved["fc.bias"])


def prepare(path: Path) -> Tensor:
    """The centre of an image at 224x224, normalised as in training."""
    image = Image.open(path).convert("RGB")
    x, y, half = image.width / 2, image.height / 2, 0.95 * min(image.size) / 2
    pixels = np.asarray(image.resize((224, 224), Image.Resampling.BICUBIC, (x - half, y - half, x + half, y + half)))
    normalised = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--library", type=Path, default=Path(__file__).parent.parent / "target/release/libdnnl.so")
    options = parser.parse_args()
    try:
        logits = resnet18(Library(options.library), prepare(options.image))[0]
    except OSError as error:
        parser.error(str(error))
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"class {index:3}  {odds[index] / odds.sum():6.1%}")


if __name__ == "__main__":
    main()
