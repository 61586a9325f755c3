"""Random valid problems of every primitive: a forward call, and perhaps a backward one that takes it as its hint."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from calls import ENGINE, HINT, Attributes, Call, Tensor
from oxidnn import raw

FLOATS = ["f32"] * 4 + ["bf16", "f16"]
BYTES = ["u8", "s8"]
SMOOTH = "relu tanh elu square abs linear soft_relu logistic gelu_tanh gelu_erf swish clip hardswish hardsigmoid mish"
# Post-ops that do not magnify a rounding error.
GENTLE = ["relu", "tanh", "abs", "linear", "logistic", "clip", "swish"]


def call(name: str, *arguments: Any) -> Call:
    return Call(name, (ENGINE, *arguments))


class Problems(random.Random):
    # The chance that a size is far too large to compute with.
    giants = 0.0
    giant_bits: Sequence[int] = (12, 16, 20, 31, 32, 40)

    def any_problem(self, only: str = "") -> list[Call]:
        kinds: list[Callable[[], list[Call]]] = [
            *[self.convolution] * 6,
            *[self.matmul, self.pooling, self.reorder, self.normalization] * 2,
            *[self.inner_product, self.eltwise, self.binary, self.prelu, self.softmax, self.lrn, self.reduction],
            *[self.resampling, self.channel_shuffle, self.concat, self.sum, self.recurrent],
        ]
        self.trains = self.chance(0.4)
        self.propagation = "forward_training" if self.trains or self.chance(0.3) else "forward_inference"
        self.type = self.choice(FLOATS if self.trains else FLOATS + BYTES)
        return self.choice([kind for kind in kinds if only in kind.__name__])()[: 1 + self.trains]

    def added_operation(self) -> list[Call]:
        """One that oneDNN lacks."""
        self.trains, self.type = False, self.choice(FLOATS)
        batch, _, *sizes = self.shape((4,))
        groups, inputs, outputs, regions = self.size(3), self.size(80), self.size(40), self.size(9)
        results, kernel, *lists = self.window(sizes, inside=False)
        x, y = self.tensor((batch, groups * inputs, *sizes)), self.tensor((batch, groups * outputs, *results))
        weights = Tensor((groups, outputs, inputs, *kernel), self.type, self.choice(["any", ""]))

        def bits(tensor: Tensor, axis: int = 1) -> Tensor:
            dims = [-(-size // 8) if at == axis else size for at, size in enumerate(tensor.dims)]
            return replace(tensor, dims=tuple(dims), type="u8")

        binarizes, parts, choice = self.getrandbits(1), self.choice([1, groups, inputs]), self.getrandbits(1)
        binary = x.dims[1], bits(x), bits(weights, 2), bits(y) if binarizes else y, *lists
        offsets, mask = (self.tensor((batch, count * parts * math.prod(kernel), *results)) for count in (2, 1))
        deformable = x, offsets, self.choice([None, mask]), weights, self.choice([None, Tensor(y.dims[1:2])]), y
        pooled = self.tensor((regions, x.dims[1], self.size(8), self.size(8)))
        calls = [
            call("binarization", x, bits(x), None),
            call("binary_convolution", *binary, self.choice([-1.0, 0.0, 1.0]), binarizes, self.attributes(y)),
            call("deformable_convolution", *deformable, *lists, parts, choice, None),
            call("roi_pooling", choice, x, Tensor((regions, 5)), pooled, 0.5, None),
        ]
        return [self.choice(calls)]

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def size(self, most: int) -> int:
        if self.chance(self.giants):
            return (1 << self.choice(self.giant_bits)) + self.randint(-1, 1)
        size = round(most ** self.random())
        return max(size // 8 * 8, 1) if size > 8 and self.chance(0.3) else size

    def shape(self, ranks: Sequence[int] = (2, 3, 4, 4, 5)) -> tuple[int, ...]:
        rank = self.choice(ranks)
        return (self.size(5), self.size(70), *(self.size(int(900 ** (1 / (rank - 2)))) for _ in range(rank - 2)))[:rank]

    def layout(self, rank: int, *others: str) -> str:
        letters = "abcdef"[:rank]
        blocked = [f"aB{letters[2:]}{size}b" for size in (8, 16) if rank > 2]
        last = letters[0] + letters[2:] + letters[1:2]
        return self.choice([letters, letters, last, last, *blocked, *others])

    def tensor(self, dims: Sequence[int], kind: str = "", *layouts: str) -> Tensor:
        return Tensor(tuple(dims), kind or self.type, self.layout(len(dims), *layouts))

    def floating(self, ranks: Sequence[int] = (2, 3, 4, 4, 5)) -> Tensor:
        return self.tensor(self.shape(ranks), "f32" if self.type in BYTES else "")

    def broadcast(self, dims: Sequence[int], kind: str = "f32") -> Tensor:
        mask = self.choice([0, 2, 2, -1, self.getrandbits(6)])
        return Tensor(tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(dims)), kind)

    def attributes(self, result: Tensor, *settings: Call, sums: bool = False) -> Attributes:
        steps = [
            Call("eltwise", (f"eltwise_{self.choice(GENTLE)}", 0.5, 2.0)),
            Call("binary", (f"binary_{self.choice(['add', 'mul', 'max', 'min'])}", self.broadcast(result.dims))),
            *[Call("sum", (self.choice([1.0, 0.5]), 0, 0))] * sums,
        ]
        chain = [] if self.trains else self.sample(steps, self.choice([0, 0, 1, 2]))
        user = [Call("scratchpad_mode", ("scratchpad_mode_user",))] * self.chance(0.5)
        return Attributes((*settings, *user), tuple(chain))

    def weighted(self, result: Tensor, channels: int) -> tuple[str, Tensor, Attributes]:
        """The weights' type, the result and the attributes of a product. `channels` masks the weights' outputs."""
        if self.type not in BYTES:
            return self.type, result, self.attributes(result, sums=True)
        masks = [(raw.DNNL_ARG_SRC, 0), (raw.DNNL_ARG_WEIGHTS, self.choice([0, channels])), (raw.DNNL_ARG_DST, 0)]
        settings = [Call("scales_mask", pair) for pair in masks if self.chance(0.5)]
        settings += [Call("zero_points_mask", pair) for pair in masks[::2] if self.chance(0.2) and result.dims[2:]]
        result = replace(result, type=self.choice(["f32", "s32", *BYTES]))
        return "s8", result, self.attributes(result, *settings, sums=True)

    def window(self, sizes: Sequence[int], *, inside: bool) -> list[tuple[int, ...]]:
        """The results' sizes, kernel, strides, dilations and paddings. With `inside`, every window meets the tensor."""
        axes, taps = [], self.choice([1, 3, 3, 0, 0])
        unit = self.chance(0.4)
        for size in sizes:
            kernel, stride = taps or self.size(7), 1 if unit else self.size(3)
            gap = 0 if unit or inside and size < 4 else self.choice([0, 0, 0, 1, 2])
            extent = (kernel - 1) * (gap + 1) + 1
            left, right = (self.choice([0, extent // 2, self.randrange(extent + (not inside))]) for _ in range(2))
            if size + left + right < extent:
                left = right = extent // 2
            axes.append(((size + left + right - extent) // stride + 1, kernel, stride, gap, left, right))
        return list(zip(*axes, strict=True))

    def convolution(self) -> list[Call]:
        name = self.choice(["convolution"] * 3 + ["deconvolution"])
        batch, _, *sizes = self.shape((3, 4, 4, 4, 5))
        groups, inputs, outputs = self.choice(
            [(1, self.size(80), self.size(80))] * 2
            + [(self.size(70), 1, self.choice([1, 1, 1, 2])), (self.size(6), self.size(20), self.size(20))]
        )
        results, kernel, *lists = self.window(sizes, inside=False)
        before, after = (sizes, results) if name == "convolution" else (results, sizes)
        source = self.tensor((batch, groups * inputs, *before), "", "any", "any")
        result = replace(source, dims=(batch, groups * outputs, *after))
        kind, result, attributes = self.weighted(result, 3 if groups > 1 else 1)
        weights = Tensor((groups, outputs, inputs, *kernel)[groups == 1 :], kind, self.choice(["any", "any", ""]))
        bias = self.choice([None, Tensor((groups * outputs,))])
        algorithm = "convolution_auto" if name == "convolution" and self.chance(0.3) else f"{name}_direct"
        forward = call(
            f"{name}_forward", self.propagation, algorithm, source, weights, bias, result, *lists, attributes
        )
        direction, tensors = self.choice([("data", (source, weights)), ("weights", (source, weights, bias))])
        return [forward, call(f"{name}_backward_{direction}", algorithm, *tensors, result, *lists, HINT, attributes)]

    def inner_product(self) -> list[Call]:
        source = self.tensor((self.size(40), self.size(90), *[self.size(3)] * self.choice([0, 0, 2])), "", "any")
        kind, result, attributes = self.weighted(Tensor((source.dims[0], self.size(90)), self.type), 1)
        weights = Tensor((result.dims[1], *source.dims[1:]), kind, self.choice(["any", source.layout]))
        bias = self.choice([None, Tensor(result.dims[1:])])
        direction, tensors = self.choice([("data", (source, weights)), ("weights", (source, weights, bias))])
        return [
            call("inner_product_forward", self.propagation, source, weights, bias, result, attributes),
            call(f"inner_product_backward_{direction}", *tensors, result, HINT, attributes),
        ]

    def matmul(self) -> list[Call]:
        self.trains = False
        batch = [self.size(4) for _ in range(self.choice([0, 0, 1, 2]))]
        rows, depth, columns = self.size(130), self.size(300), self.size(130)
        kind, result, attributes = self.weighted(Tensor((*batch, rows, columns), self.type), 2 << len(batch))

        def factor(dims: tuple[int, ...], kind: str) -> Tensor:
            start, last, other = (letters := "abcd"[: len(dims)])[:-2], letters[-1], letters[-2]
            pitch = dims[-1] + self.size(9)
            gaps = (*(math.prod(dims[axis + 1 : -1]) * pitch for axis in range(len(dims) - 1)), 1)
            layouts: list[str | tuple[int, ...]] = ["", "", "any", start + last + other, gaps]
            return Tensor(dims, kind, self.choice(layouts))

        weights = factor((*self.broadcast(batch).dims, depth, columns), kind)
        bias = self.choice([None, Tensor((*[1] * len(batch), 1, columns))])
        return [call("matmul", factor((*batch, rows, depth), self.type), weights, bias, result, attributes)]

    def pooling(self) -> list[Call]:
        source = self.tensor(self.shape((3, 4, 4, 5)))
        sizes, kernel, strides, *lists = self.window(source.dims[2:], inside=True)
        result = replace(source, dims=(*source.dims[:2], *sizes))
        algorithm = self.choice(["pooling_max", "pooling_avg_include_padding", "pooling_avg_exclude_padding"])
        shared = algorithm, source, result, strides, kernel, *lists
        propagation = "forward_inference" if self.type in BYTES else self.propagation
        return [
            call("pooling_forward", propagation, *shared, self.attributes(result)),
            call("pooling_backward", *shared, HINT, None),
        ]

    def eltwise(self) -> list[Call]:
        x = self.tensor(self.shape((1, 2, 3, 4, 5)))
        algorithm = "eltwise_" + self.choice(["relu", "linear"] if self.type in BYTES else SMOOTH.split())
        return [
            call("eltwise_forward", self.propagation, algorithm, x, x, 0.375, 1.25, None),
            call("eltwise_backward", algorithm, x, x, x, 0.375, 1.25, HINT, None),
        ]

    def binary(self) -> list[Call]:
        x = self.tensor(self.shape((1, 2, 3, 4, 5)))
        other = self.tensor(self.broadcast(x.dims).dims, self.choice([self.type, "f32"]))
        algorithm = "binary_" + self.choice(["add", "sub", "mul", "max", "min", "ge", "lt", "eq", "ne"])
        return [call("binary", algorithm, x, other, x, self.attributes(x, sums=True))]

    def prelu(self) -> list[Call]:
        x = self.floating()
        slopes = replace(self.broadcast(x.dims, x.type), layout=self.choice(["", "any", x.layout]))
        # Stock's gradient is wrong for slopes that vary along the channels and the next axis alone.
        self.trains &= len(x.dims) < 4 or slopes.dims != (1, *x.dims[1:3], *[1] * (len(x.dims) - 3))
        return [
            call("prelu_forward", self.propagation, x, slopes, x, None),
            call("prelu_backward", x, slopes, x, slopes, x, HINT, None),
        ]

    def softmax(self) -> list[Call]:
        x, algorithm = self.floating(), self.choice(["softmax_accurate", "softmax_log"])
        axis = self.randrange(len(x.dims))
        return [
            call("softmax_forward", self.propagation, algorithm, x, x, axis, None),
            call("softmax_backward", algorithm, x, x, x, axis, HINT, None),
        ]

    def normalization(self) -> list[Call]:
        name = self.choice(["batch", "layer", "group"])
        # Stock's group normalisation is wrong on two axes, as is its gradient of RMS normalisation.
        x = self.floating((3, 4, 5)) if name == "group" else self.floating()
        options = ["use_global_stats", "use_scale", "use_shift", *["rms_norm"] * (name == "layer" and not self.trains)]
        flags = sum(getattr(raw, f"dnnl_{option}") for option in options if self.chance(0.4))
        groups = self.choice([count for count in range(1, 71) if x.dims[1] % count == 0])
        own: dict[str, list[int | None]] = {"batch": [], "layer": [None], "group": [groups]}
        shared = (*own[name], 0.125, flags)
        return [
            call(f"{name}_normalization_forward", self.propagation, x, x, *shared, None),
            call(f"{name}_normalization_backward", "backward", x, x, x, *shared, HINT, None),
        ]

    def lrn(self) -> list[Call]:
        x, algorithm = self.floating((3, 4, 4, 5)), self.choice(["lrn_across_channels", "lrn_within_channel"])
        shared = 2 * self.size(3) - 1, 0.125, self.choice([0.75, 1.0]), 2.0
        return [
            call("lrn_forward", self.propagation, algorithm, x, x, *shared, None),
            call("lrn_backward", algorithm, x, x, x, *shared, HINT, None),
        ]

    def reduction(self) -> list[Call]:
        x = self.tensor((*self.shape()[:-1], 1 + self.size(40)))
        kept = Tensor((*self.broadcast(x.dims[:-1]).dims, 1) if self.chance(0.5) else (1, *x.dims[1:]))
        kept = kept if kept.dims != x.dims else Tensor((*x.dims[:-1], 1))
        norms = ["norm_lp_sum", "norm_lp_power_p_max"] * (self.type not in BYTES)
        algorithm = "reduction_" + self.choice(["sum", "mean", "max", "min", *norms])
        return [call("reduction", algorithm, x, kept, self.choice([1.0, 2.0]), 0.25, None)]

    def resampling(self) -> list[Call]:
        x, algorithm = self.tensor(self.shape((3, 4, 4, 5))), self.choice(["resampling_nearest", "resampling_linear"])
        # Odd sizes keep a result's centre off the border between two inputs, where rounding decides the nearest.
        x = replace(x, dims=(*x.dims[:2], *(size | 1 for size in x.dims[2:])))
        result = replace(x, dims=(*x.dims[:2], *(self.size(2 * min(size, 99)) for size in x.dims[2:])))
        return [
            call("resampling_forward", self.propagation, algorithm, None, x, result, None),
            call("resampling_backward", algorithm, None, x, result, HINT, None),
        ]

    def channel_shuffle(self) -> list[Call]:
        x = self.tensor(self.shape())
        axis = self.choice([1, self.randrange(len(x.dims))])
        shared = x, x, axis, self.choice([size for size in range(1, 71) if x.dims[axis] % size == 0])
        return [call("shuffle_forward", self.propagation, *shared, None), call("shuffle_backward", *shared, HINT, None)]

    def concat(self) -> list[Call]:
        dims = self.shape()
        axis = self.choice([1, self.randrange(len(dims))])
        parts = [self.tensor((*dims[:axis], self.size(20), *dims[axis + 1 :])) for _ in range(self.randint(1, 4))]
        return [call("concat", None, len(parts), axis, parts, None)]

    def sum(self) -> list[Call]:
        dims = self.shape()
        terms = [self.tensor(dims) for _ in range(self.randint(1, 4))]
        return [
            call("sum", self.tensor(dims, "f32"), len(terms), [self.choice([1.0, -0.5]) for _ in terms], terms, None)
        ]

    def reorder(self) -> list[Call]:
        dims = self.shape((1, 2, 3, 4, 4, 5))
        letters = "abcde"[: len(dims)]
        others = ["".join(self.sample(letters, len(dims))), *[f"AB{letters[2:]}2b8a4b"] * (len(dims) > 1)]
        source, result = (self.tensor(dims, self.choice([*FLOATS, *BYTES, "s32"]), *others) for _ in range(2))
        scales = [Call("scales_mask", (raw.DNNL_ARG_SRC, self.choice([0, 1])))] * self.chance(0.3)
        return [Call("reorder", (source, ENGINE, result, ENGINE, Attributes(tuple(scales))))]

    def recurrent(self) -> list[Call]:
        name, gates = self.choice([("vanilla_rnn", 1), ("lstm", 4), ("gru", 3), ("lbr_gru", 3), ("augru", 3)])
        direction = self.choice(["unidirectional_left2right", "unidirectional_right2left", "bidirectional_sum"])
        direction = "unidirectional_left2right" if name == "augru" else direction
        # Stock's gradient of AUGRU is not that of its forward pass.
        self.trains &= name != "augru" or self.giants > 0
        steps, batch, width = self.size(5), self.size(12), self.size(40)
        stack = 1 if name == "augru" else self.size(2), 1 + direction.startswith("bi")
        sequence, state = Tensor((steps, batch, width)), self.choice([None, Tensor((*stack, batch, width))])
        # Without a first state, stock's gradient of the recurrent weights is not that of a state of zeros.
        if self.trains and direction == "unidirectional_left2right":
            state = Tensor((*stack, batch, width))
        states = [state] * (1 + (name == "lstm"))
        weights: list[Tensor | None] = [Tensor((*stack, width, gates, width), "f32", "any")] * 2
        if name == "lstm":
            weights += [self.choice([None, Tensor((*stack, 3, width))]), None]
        bias, attention = Tensor((*stack, gates + (name == "lbr_gru"), width)), [Tensor((steps, batch, 1))]
        tensors = [sequence, *states, *attention * (name == "augru"), *weights, bias, sequence, *states]
        before, after = (["eltwise_tanh", direction], [0, 0.0, 0.0]) if gates == 1 else ([direction], [0])
        return [
            call(f"{name}_forward", self.propagation, *before, *tensors, *after, None),
            call(f"{name}_backward", "backward", *before, *tensors, *tensors, *after, HINT, None),
        ]
