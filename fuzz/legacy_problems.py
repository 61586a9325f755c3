"""Random valid problems of every primitive of MKL-DNN 0.21, within what stock computes rightly.

Small whole numbers keep most sums exact in any order.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from bindings import Array, Handle, Legacy, Memory

T = TypeVar("T")

DTYPES = {"f32": np.float32, "s32": np.int32, "s8": np.int8, "u8": np.uint8}
SPATIAL = ["", "w", "hw", "dhw"]
RNN_ROLES = [("src", 0), ("src", 1), ("weights", 0), ("weights", 1), ("weights", 2), ("dst", 0), ("dst", 1)]
# For each pass of a convolution or an inner product: its inputs and outputs as (role, index, tensor).
PASSES = {
    "forward": ([("src", 0, 0), ("weights", 0, 1), ("weights", 1, 2)], [("dst", 0, 3)]),
    "backward_data": ([("diff_dst", 0, 3), ("weights", 0, 1)], [("diff_src", 0, 0)]),
    "backward_weights": ([("src", 0, 0), ("diff_dst", 0, 3)], [("diff_weights", 0, 1), ("diff_weights", 1, 2)]),
}


class Tensor:
    def __init__(self, case: "Problem", dims: list[int], data_type: str, plain: str, layout: str | None) -> None:
        low, seeded = 0 if data_type == "u8" else -4, np.random.default_rng(case.random.getrandbits(32))
        self.values: Array = seeded.integers(low, 5, dims).astype(DTYPES[data_type])
        self.plain, self.desc = plain, case.library.desc(dims, data_type, layout or plain)
        self.quantization: Handle | None = None


# A role, an index among the tensors of that role, and the tensor unless it is absent.
Operands = Sequence[tuple[Any, int, Tensor | None]]


class Problem(ABC):
    """Draws the parts of a problem. A subclass says how descriptors are filled and primitives run."""

    def __init__(self, library: Legacy, source: random.Random) -> None:
        self.library, self.random, self.size = library, source, source.randint

    @abstractmethod
    def fill(self, name: str, arguments: list[Any]) -> Array: ...

    @abstractmethod
    def run(
        self,
        plan: Handle,
        inputs: Operands,
        outputs: Operands,
        workspace: Memory | None = None,
        writes_workspace: bool = False,
    ) -> Memory | None:
        """Returns the workspace."""

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def describe(self, name: str, *arguments: Any) -> Array:
        return self.fill(name, [argument.desc if isinstance(argument, Tensor) else argument for argument in arguments])

    def tensor(self, dims: list[int], plain: str, data_type: str = "f32", layout: str | None = None) -> Tensor:
        return Tensor(self, dims, data_type, plain, layout)

    def layout(self, rank: int) -> str:
        axes = SPATIAL[rank - 2]
        return self.pick(f"nc{axes}", f"n{axes}c", f"nC{axes}8c", f"nC{axes}16c") if axes else "nc"

    def image(self, dims: list[int], data_type: str = "f32", layout: str | None = None) -> Tensor:
        return self.tensor(dims, "nc" + SPATIAL[len(dims) - 2], data_type, layout or self.layout(len(dims)))

    def dims(self, *ranks: int) -> list[int]:
        return [self.size(1, 3), self.pick(1, 3, 16, 21, 32), *(self.size(1, 7) for _ in range(self.pick(*ranks) - 2))]

    def quantization(self, channels: int, post_ops: Sequence[Sequence[object]] = ()) -> Handle:
        attributes, mask = self.library.attributes(*post_ops), self.pick(0, 2)
        scales = np.array([self.pick(0.125, 0.25, 1.5) for _ in range(channels if mask else 1)], np.float32)
        self.library.call("primitive_attr_set_output_scales", attributes, len(scales), mask, scales)
        self.library.call(
            "primitive_attr_set_int_output_round_mode", attributes, self.pick("round_nearest", "round_down")
        )
        return attributes

    def product(
        self, name: str, tensors: list[Any], algorithm: list[str], window: list[Any], attributes: Handle | None
    ) -> None:
        """Runs a convolution or an inner product forward and, on floats, backward."""
        hint = None
        for direction, operands in PASSES.items():
            given = tensors[:2] + tensors[3:] if direction == "backward_data" else tensors
            kind = [] if hint else [self.pick("forward_training", "forward_inference")]
            operation = self.describe(f"{name}_{direction}", *kind, *algorithm, *given, *window)
            plan = self.library.plan(operation, None if hint else attributes, hint)
            inputs, outputs = ([(role, index, tensors[which]) for role, index, which in side] for side in operands)
            self.run(plan, inputs, outputs)
            hint = hint or plan
            if tensors[0].values.dtype != np.float32:
                return

    def window(self, rank: int, most_dilation: int, least_kernel: int = 1) -> list[list[int]]:
        """Sizes of the input, kernel and output, and the strides, dilations and paddings."""
        axes = []
        for _ in range(rank):
            kernel, stride, dilation = self.size(least_kernel, 3), self.size(1, 2), self.size(0, most_dilation)
            before, after, reach = self.size(0, kernel - 1), self.size(0, kernel - 1), (kernel - 1) * (dilation + 1) + 1
            output = self.size(2, 6)
            size = max((output - 1) * stride + reach - before - after, reach)
            axes.append((size, kernel, (size + before + after - reach) // stride + 1, stride, dilation, before, after))
        return [list(values) for values in zip(*axes, strict=True)]


def convolution(case: Problem, name: str = "convolution", is_int8: bool = False) -> None:
    rank, batch = 2 if is_int8 else case.pick(1, 2, 2, 3), case.size(1, 2)
    groups, inputs, outputs = case.pick((1, 3, 20), (1, 16, 32), (1, 21, 7), (2, 16, 16), (3, 5, 4), (24, 1, 1))
    # In int8, stock is wrong with kernels of one tap on some axis, and crashes in deconvolutions to f32.
    size, kernel, output, *window = case.window(rank, case.pick(0, 0, 1), least_kernel=1 + is_int8)
    if name == "deconvolution":
        stride, dilation, before, after = map(np.array, window)
        size, output = (
            output,
            list((np.array(output) - 1) * stride + (np.array(kernel) - 1) * (dilation + 1) + 1 - before - after),
        )
    result_type = case.pick(*list(DTYPES)[name == "deconvolution" :])
    types = (case.pick("u8", "s8"), "s8", case.pick("f32", "s32"), result_type) if is_int8 else ("f32",) * 4
    layout = "nhwc" if is_int8 else case.pick("any", "any", "nc" + SPATIAL[rank])
    if name == "deconvolution" and rank == 3 and window[0][0] > 1:
        # Stock's blocked kernel is wrong for some strides in depth.
        layout = "ncdhw"
    weights_dims, plain = [groups, outputs, inputs, *kernel][groups == 1 :], "goi"[groups == 1 :] + SPATIAL[rank]
    weights_layout = "any"
    if is_int8 and name == "convolution":
        # On AMD processors, stock ends the process when it may choose these weights' format.
        weights_layout = ("hwio" if groups == 1 else "hwigo") + ("_s8s8" if types[0] == "s8" else "")
    tensors: list[Any] = [
        case.image([batch, groups * inputs, *size], types[0], layout),
        case.tensor(weights_dims, plain, types[1], weights_layout),
        case.pick(None, case.tensor([groups * outputs], "x", types[2])),
        case.image([batch, groups * outputs, *output], types[3], layout),
    ]
    # Without VNNI, stock halves the weights of a signed source.
    tensors[1].values *= 2
    relu = ("eltwise", 1.0, "eltwise_relu", 0.0, 0.0)
    chains: list[list[Sequence[object]]] = [[], [relu], [("sum", 1.0)], [("sum", 1.0), relu]]
    post_ops = case.pick(*chains) if name == "convolution" else []
    attributes = case.quantization(groups * outputs, post_ops) if is_int8 else case.library.attributes(*post_ops)
    case.product(f"dilated_{name}", tensors, [f"{name}_direct"], [*window, "padding_zero"], attributes)


def deconvolution(case: Problem) -> None:
    convolution(case, "deconvolution")


def int8_convolution(case: Problem) -> None:
    convolution(case, case.pick("convolution", "convolution", "deconvolution"), is_int8=True)


def inner_product(case: Problem) -> None:
    dims, outputs, is_int8 = case.dims(2, 4, 5), case.size(1, 40), case.pick(False, False, True)
    types = ("u8", "s8", case.pick("f32", "s32"), case.pick(*DTYPES)) if is_int8 else ("f32",) * 4
    tensors = [
        case.image(dims, types[0], "any" if is_int8 else None),
        case.tensor([outputs, *dims[1:]], "oi" + SPATIAL[len(dims) - 2], types[1], "any"),
        case.pick(None, case.tensor([outputs], "x", types[2])),
        case.image([dims[0], outputs], types[3]),
    ]
    case.product("inner_product", tensors, [], [], case.quantization(outputs) if is_int8 else None)


def there_and_back(
    case: Problem, name: str, forward: Callable[..., Any], backward: Callable[..., Any], kept: str | None = "src"
) -> None:
    """An operation on one tensor. `forward` and `backward` give a descriptor's arguments."""
    dims = case.dims(4) if name == "lrn" else case.dims(2, 4, 5)
    # Stock's gradient of LRN is wrong where blocks of eight channels meet.
    layout = case.pick("nchw", "nhwc", "nChw16c") if name == "lrn" else case.layout(len(dims))
    source, destination, incoming, outgoing = (case.image(dims, layout=layout) for _ in range(4))
    plan = case.library.plan(case.describe(f"{name}_forward", "forward_training", *forward(source)))
    workspace = case.run(plan, [("src", 0, source)], [("dst", 0, destination)], writes_workspace=True)
    plan = case.library.plan(case.describe(f"{name}_backward", *backward(incoming, source)), None, plan)
    data = {"src": source, "dst": destination, None: None}[kept]
    case.run(plan, [(kept, 0, data), ("diff_dst", 0, incoming)], [("diff_src", 0, outgoing)], workspace)


def eltwise(case: Problem) -> None:
    names = [
        "relu",
        "tanh",
        "elu",
        "square",
        "abs",
        "sqrt",
        "linear",
        "bounded_relu",
        "soft_relu",
        "logistic",
        "exp",
        "gelu",
    ]
    name, parameters = "eltwise_" + case.pick(*names), (case.pick(0.25, 2.0), -1.5)
    there_and_back(case, "eltwise", lambda data: (name, data, *parameters), lambda *both: (name, *both, *parameters))


def softmax(case: Problem) -> None:
    axis = case.size(0, 1)
    there_and_back(case, "softmax", lambda data: (data, axis), lambda *both: (*both, axis), kept="dst")


def lrn(case: Problem) -> None:
    parameters = (case.pick(3, 5), 0.125, 0.75, 2.0)
    name = "lrn_across_channels"
    there_and_back(case, "lrn", lambda data: (name, data, *parameters), lambda *both: (name, *both, *parameters))


def shuffle(case: Problem) -> None:
    def arguments(data: Tensor, *_: Tensor) -> tuple[Tensor, int, int]:
        return data, 1, max(size for size in (1, 3, 4) if data.values.shape[1] % size == 0)

    there_and_back(case, "shuffle", arguments, arguments, kept=None)


def pooling(case: Problem) -> None:
    rank, name = case.pick(2, 2, 3), case.pick("max", "avg_include_padding", "avg_exclude_padding")
    size, kernel, output, strides, _, *padding = case.window(rank, 0)
    data_type, leading, layout = case.pick("f32", "f32", "u8", "s8"), case.dims(2), case.layout(rank + 2)
    source, destination = (case.image(leading + sizes, data_type, layout) for sizes in (size, output))
    arguments = (f"pooling_{name}", source, destination, strides, kernel, *padding, "padding_zero")
    kind = "forward_training" if data_type == "f32" else "forward_inference"
    plan = case.library.plan(case.describe("pooling_forward", kind, *arguments))
    workspace = case.run(plan, [("src", 0, source)], [("dst", 0, destination)], writes_workspace=True)
    if data_type == "f32":
        plan = case.library.plan(case.describe("pooling_backward", *arguments), None, plan)
        case.run(plan, [("diff_dst", 0, destination)], [("diff_src", 0, source)], workspace)


def batch_normalization(case: Problem) -> None:
    dims, flags = case.dims(2, 4, 5), case.size(0, 7)
    dims[0] += 3
    layout, is_given, has_scales = case.layout(len(dims)), flags & 1, flags & 2
    source, destination, incoming, outgoing = (case.image(dims, layout=layout) for _ in range(4))
    # No result may be so near zero that rounding decides the ReLU.
    source.values += np.random.default_rng(flags).random(dims, np.float32)
    mean, variance = (case.tensor(dims[1:2], "x") for _ in range(2))
    variance.values = abs(variance.values) + 1
    scales, gradients = (case.tensor([2, dims[1]], "nc") if has_scales else None for _ in range(2))
    statistics = [("src" if is_given else "dst", 1 + index, tensor) for index, tensor in enumerate([mean, variance])]
    plan = case.library.plan(case.describe("batch_normalization_forward", "forward_training", source, 0.01, flags))
    inputs = [("src", 0, source), *(statistics if is_given else []), ("weights", 0, scales)]
    workspace = case.run(
        plan, inputs, [("dst", 0, destination), *([] if is_given else statistics)], writes_workspace=True
    )
    kind = "backward" if has_scales else "backward_data"
    plan = case.library.plan(
        case.describe("batch_normalization_backward", kind, incoming, source, 0.01, flags), None, plan
    )
    inputs = [
        ("src", 0, source),
        ("src", 1, mean),
        ("src", 2, variance),
        ("diff_dst", 0, incoming),
        ("weights", 0, scales),
    ]
    case.run(plan, inputs, [("diff_src", 0, outgoing), ("diff_weights", 0, gradients)], workspace)


def rnn(case: Problem) -> None:
    cells = {
        "vanilla_rnn": (1, 1, 1),
        "vanilla_lstm": (4, 4, 2),
        "vanilla_gru": (3, 3, 1),
        "gru_linear_before_reset": (3, 4, 1),
    }
    name, direction = (
        case.pick(*cells),
        case.pick(
            "unidirectional_left2right", "unidirectional_right2left", "bidirectional_concat", "bidirectional_sum"
        ),
    )
    (gates, biases, states), stack = cells[name], [case.size(1, 2), 2 if direction.startswith("bi") else 1]
    steps, batch, width, is_training = case.size(1, 4), case.size(1, 5), case.pick(5, 16, 35), case.pick(False, True)
    has_states = case.pick(False, True)

    def tensors() -> list[Tensor | None]:
        made = [
            case.tensor([steps, batch, width], "tnc"),
            case.tensor([*stack, states, batch, width], "ldsnc"),
            *(case.tensor([*stack, width, gates, width], "ldigo", layout="any") for _ in range(2)),
            case.tensor([*stack, biases, width], "ldgo"),
            case.tensor([steps, batch, width * (2 if direction.endswith("concat") else 1)], "tnc"),
            case.tensor([*stack, states, batch, width], "ldsnc"),
        ]
        for tensor in made:
            tensor.values /= 16
        return [tensor if has_states or tensor.plain != "ldsnc" else None for tensor in made]

    cell = case.describe("rnn_cell", name, case.pick("eltwise_tanh", "eltwise_logistic"), 0, 0.0, 0.0)
    forward, gradients = tensors(), tensors()
    operands = [(*role, tensor) for role, tensor in zip(RNN_ROLES, forward, strict=True)]
    kind = "forward_training" if is_training else "forward_inference"
    plan = case.library.plan(case.describe("rnn_forward", kind, cell, direction, *forward))
    workspace = case.run(plan, operands[:5], operands[5:], writes_workspace=is_training)
    if is_training:
        plan = case.library.plan(
            case.describe("rnn_backward", "backward", cell, direction, *forward, *gradients), None, plan
        )
        back = [(f"diff_{role}", index, tensor) for (role, index), tensor in zip(RNN_ROLES, gradients, strict=True)]
        case.run(plan, operands + back[5:], back[:5], workspace)


def int8_lstm(case: Problem) -> None:
    batch, width, library = case.size(1, 5), case.pick(16, 35), case.library
    attributes, mask, state_type = library.attributes(), case.pick(0, 3), case.pick("f32", "u8")
    scales = np.array([case.pick(16, 32) for _ in range(4 * width if mask else 1)], np.float32)
    library.call("primitive_attr_set_rnn_data_qparams", attributes, 8.0, 2.0)
    library.call("primitive_attr_set_rnn_weights_qparams", attributes, len(scales), mask, scales)
    tensors = [
        case.tensor([1, batch, width], "tnc", "u8"),
        case.tensor([1, 1, 2, batch, width], "ldsnc", state_type),
        *(case.tensor([1, 1, width, 4, width], "ldigo", "s8", "any") for _ in range(2)),
        case.tensor([1, 1, 4, width], "ldgo"),
        case.tensor([1, batch, width], "tnc", "u8"),
        case.tensor([1, 1, 2, batch, width], "ldsnc", state_type),
    ]
    for weights in tensors[2:4]:
        weights.values, weights.quantization = weights.values / np.float32(8), attributes
    cell = case.describe("rnn_cell", "vanilla_lstm", "alg_kind_undef", 0, 0.0, 0.0)
    operation = case.describe("rnn_forward", "forward_inference", cell, "unidirectional_left2right", *tensors)
    operands = [(*role, tensor) for role, tensor in zip(RNN_ROLES, tensors, strict=True)]
    case.run(library.plan(operation, attributes), operands[:5], operands[5:])


def reorder(case: Problem) -> None:
    dims, library = case.dims(2, 3, 4, 5), case.library
    source, destination = (case.image(dims, case.pick(*DTYPES)) for _ in range(2))
    attributes = case.quantization(dims[1], case.pick([], [("sum", 2.0)]))
    memories = [library.plan_memory(tensor.desc) for tensor in (source, destination)]
    plan = library.create("reorder_primitive_desc_create_v2", *memories, attributes)
    case.run(plan, [("input", 0, source)], [("output", 0, destination)])


def concat_and_sum(case: Problem) -> None:
    dims, count, axis, library = case.dims(2, 4, 5), case.size(1, 4), case.size(0, 1), case.library
    data_type = case.pick("f32", "f32", "s8")
    sources = [case.image(dims, data_type) for _ in range(count)]
    memories, inputs = (
        [library.plan_memory(source.desc) for source in sources],
        [("src", *pair) for pair in enumerate(sources)],
    )
    plan = library.create("sum_primitive_desc_create", None, count, np.array([2, -1, 3, 1], np.float32), memories)
    case.run(plan, inputs, [("dst", 0, case.image(dims, data_type))])
    dims[axis] *= count
    plan = library.create("concat_primitive_desc_create", None, count, axis, memories)
    case.run(plan, inputs, [("dst", 0, case.image(dims, data_type))])


PROBLEMS: list[Callable[[Problem], None]] = [
    *[convolution, deconvolution, int8_convolution, inner_product, eltwise, softmax, lrn, shuffle, pooling],
    *[batch_normalization, rnn, int8_lstm, reorder, concat_and_sum],
]
