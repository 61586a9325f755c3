"""Problems of the `mkldnn_` API that only the fuzzer draws: OpenVINO's additions, and products of any size."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from bindings import Array, Refused
from damage import MAX_BYTES, REALS

if TYPE_CHECKING:
    from legacy_misuse import LegacyMisuse

INFERENCE = "forward_inference"


def image(case: "LegacyMisuse", dims: Sequence[int], data_type: str = "f32") -> Array:
    return case.desc(dims, data_type, case.pick("any", case.layout(len(dims))))


def channel_operation(case: "LegacyMisuse") -> None:
    dims, library = case.dims(2, 4, 4, 5), case.library
    name, algorithm, result = case.pick(
        ("depthwise", "prelu", "f32"), ("depthwise", "scale_shift", "f32"), ("binarization", "depthwise", "bin")
    )
    descs = image(case, dims), image(case, dims, result), *(case.desc(dims[1:2], "f32", "x") for _ in range(2))
    case.run(library.plan(case.describe(f"{name}_forward", INFERENCE, f"{name}_{algorithm}", *descs)))


def reorder_to_bits(case: "LegacyMisuse") -> None:
    dims, layouts = case.dims(4), ["nchw", "nhwc", "nChw8c", "OhIw8o32i", "OhIw16o32i"]
    descs = (case.desc(dims, kind, case.pick(*layouts)) for kind in (case.pick("f32", "bin"), "bin"))
    case.run(case.library.create("reorder_primitive_desc_create", *map(case.library.plan_memory, descs)))


def convolution_with_a_tail(case: "LegacyMisuse") -> None:
    """Of bits or numbers, which a depthwise convolution and a binarization may follow."""
    kind, batch, groups = case.pick("bin", "bin", "f32", "u8"), case.size(1, 2), case.pick(1, 1, 1, 3)
    inputs, outputs = case.pick(5, 32, 64, 77, 256), case.pick(4, 16, 40)
    size, kernel, output, *window = case.window(2, case.pick(0, 1))
    channels, result = groups * outputs, "f32"
    last: list[Sequence[object]] = []
    if case.random.chance(0.4):
        stride, block, element = case.size(1, 2), 16 if kind == "bin" else 8, 1 if kind == "u8" else 4
        arrays = case.array(-(-channels // block) * block * 9 * element), case.array(4 * channels)
        sizes = case.damaged([*output, 3, 3, stride, stride]) if case.harms() else None
        last.append(("dw_conv", *(sizes or [*output, 3, 3, stride, stride]), "u8" if kind == "u8" else "f32", *arrays))
        final = [-(-length // stride) for length in output]
        window[3] = [
            after - (old - new) * step
            for after, old, new, step in zip(window[3], output, final, window[0], strict=True)
        ]
        output = final
    if case.random.chance(0.4):
        last.append(("binarization", "binarization_depthwise", case.array(4 * channels), case.array(4 * channels)))
        result = "bin"
    source, destination = (
        image(case, [batch, groups * inputs, *size], kind),
        image(case, [batch, channels, *output], result),
    )
    weights = case.desc([groups, outputs, inputs, *kernel][groups == 1 :], "s8" if kind == "u8" else kind, "any")
    name = "binary_convolution" if kind == "bin" else "convolution"
    descs = [source, weights, destination] if kind == "bin" else [source, weights, None, destination]
    padding = case.pick(-1.0, 0.0, 1.0) if kind == "bin" else "padding_zero"
    operation = case.describe(f"dilated_{name}_forward", INFERENCE, f"{name}_direct", *descs, *window, padding)
    case.run(case.library.plan(operation, case.post_ops(channels, *last)))


def deformable_convolution(case: "LegacyMisuse") -> None:
    batch, groups, inputs, outputs = case.size(1, 2), case.size(1, 2), case.pick(3, 16), case.pick(4, 16, 40)
    (size, kernel, output, *window), parts = case.window(2, 1), case.pick(1, groups, inputs)
    planes = [image(case, [batch, count * parts * math.prod(kernel), *output]) for count in (2, 1)]
    sources = np.concatenate([image(case, [batch, groups * inputs, *size]), *planes])
    weights = case.desc([groups, outputs, inputs, *kernel][groups == 1 :], "f32", "any")
    others = (
        weights,
        case.pick(None, case.desc([groups * outputs], "f32", "x")),
        image(case, [batch, groups * outputs, *output]),
    )
    arguments = f"deformable_convolution_{case.pick('direct', 'fade')}", sources, case.size(2, 3), *others, *window
    case.run(
        case.library.plan(case.describe("deformable_convolution_forward", INFERENCE, *arguments, "padding_zero", parts))
    )


def roi_pooling(case: "LegacyMisuse") -> None:
    dims, regions, pooled = case.dims(4), case.size(1, 9), [case.size(1, 7), case.size(1, 7)]
    rows = case.desc([regions, 5], "f32", "nc")
    sources, result = np.concatenate([image(case, dims), rows, rows]), image(case, [regions, dims[1], *pooled])
    arguments = f"roi_pooling_{case.pick('max', 'bilinear')}", sources, 2, result, *pooled, ctypes.c_double(0.5)
    case.run(case.library.plan(case.describe("roi_pooling_forward", INFERENCE, *arguments)))


def gemm(case: "LegacyMisuse") -> None:
    """Each matrix has just the bytes that its sizes call for."""
    name, element = case.pick(("sgemm", 4), ("gemm_bf16bf16f32", 2), ("gemm_s8u8s32", 1), ("gemm_s8s8s32", 1))
    m, n, k = (ctypes.c_int(case.integer() if case.harms() else case.random.size(100)).value for _ in range(3))
    *flags, mode = (
        b"?" if case.harms() else case.pick(*letters) for letters in [(b"N", b"t")] * 2 + [(b"F", b"R", b"c")]
    )

    def array(size: int) -> Array:
        if size > MAX_BYTES:
            raise Refused("too large")
        return case.array(max(size, 0))

    def matrix(rows: int, columns: int, element: int, flag: bytes = b"N") -> list[Array]:
        rows, columns = (rows, columns) if flag == b"N" else (columns, rows)
        pitch = ctypes.c_int(case.integer() if case.harms() else rows + case.pick(0, 3)).value
        return [array(element * (pitch * (columns - 1) + rows) * (min(rows, columns) > 0)), np.array([pitch], np.int32)]

    a, b, c = matrix(m, k, element, flags[0]), matrix(k, n, element, flags[1]), matrix(m, n, 4)
    sizes, (alpha, beta) = (
        np.array([[m], [n], [k]], np.int32),
        np.array([[case.pick(*REALS)] for _ in range(2)], np.float32),
    )
    if element == 1:
        flags, a, b = [*flags, mode], [*a, array(1)], [*b, array(1)]
        c.append(array(4 * {b"R": n, b"c": m}.get(mode, 1)))
    arguments = [*map(ctypes.c_char_p, flags), *sizes, alpha, *a, *b, beta, *c]
    case.library.call(name, *(None if case.random.chance(case.harm / 10) else value for value in arguments))


ADDITIONS: list[Callable[["LegacyMisuse"], None]] = [
    *[convolution_with_a_tail] * 3,
    *[channel_operation, reorder_to_bits, deformable_convolution, roi_pooling, gemm],
]
