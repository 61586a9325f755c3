"""Times the convolutions and poolings of ResNet-50 through `mkldnn_*` and through `dnnl_*` in one library.

Each API chooses its own layouts. Rounds of the two alternate, and the time of each is its fastest run.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from bindings import Array, Current, Handle, Legacy, Memory, argument
from layers import normal

ROUNDS, RUNS = 30, 4


@dataclass
class Layer:
    """A convolution, or max pooling if it has no weights. Tensors are named by numbers, of which the image is 0."""

    source: int
    destination: int
    dims: list[int]
    weights: Array | None
    window: tuple[list[int], list[int], list[int]]
    has_relu: bool
    adds: bool


def resnet(batch: int) -> Iterator[Layer]:
    shapes = [[batch, 3, 224, 224]]

    def layer(source: int, outputs: int, kernel: int, stride: int, has_relu: bool = True, into: int = 0) -> Layer:
        _, inputs, size, _ = shapes[source]
        shapes.append([batch, outputs or inputs, size // stride, size // stride])
        weights = (
            normal(len(shapes), outputs, inputs, kernel, kernel) / np.float32(kernel * inputs**0.5) if outputs else None
        )
        window = [stride] * 2, [kernel // 2] * 2, [kernel // 2] * 2
        return Layer(source, into or len(shapes) - 1, shapes[-1], weights, window, has_relu, into != 0)

    yield layer(0, 64, 7, 2)
    yield (trunk := layer(1, 0, 3, 2))
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            yield (narrow := layer(trunk.destination, width, 1, 1))
            yield (middle := layer(narrow.destination, width, 3, stride))
            if block == 0:
                yield (trunk := layer(trunk.destination, 4 * width, 1, stride, has_relu=False))
            yield layer(middle.destination, 4 * width, 1, 1, into=trunk.destination)


def legacy(api: Legacy, image: Array, layers: list[Layer]) -> tuple[Callable[[], object], Callable[[], Array]]:
    tensors: dict[int, Memory] = {0: api.wrap(image, "nchw")}
    primitives = []
    for layer in layers:
        inputs, (strides, *padding) = [tensors[layer.source]], layer.window
        source, destination = api.desc_of(inputs[0].plan), api.desc(layer.dims)
        if layer.weights is None:
            arguments = "pooling_max", source, destination, strides, [3, 3], *padding, "padding_zero"
            plan = api.plan(api.describe("pooling_forward", "forward_inference", *arguments))
        else:
            descs = source, api.desc(layer.weights.shape), api.desc(layer.dims[1:2]), destination
            operation = api.describe(
                "convolution_forward", "forward_inference", "convolution_direct", *descs, *layer.window, "padding_zero"
            )
            post_ops = [("sum", 1.0)] * layer.adds, [("eltwise", 1.0, "eltwise_relu", 0.0, 0.0)] * layer.has_relu
            plan = api.plan(operation, api.attributes(*post_ops[0], *post_ops[1]))
            inputs.append(api.reorder(api.wrap(layer.weights, "oihw"), api.memory(api.tensor(plan, "weights"))))
            inputs.append(api.memory(api.tensor(plan, "weights", 1)))
        result = tensors.setdefault(layer.destination, api.memory(api.tensor(plan, "dst")))
        primitives.append((api.primitive(plan, inputs, [result]), inputs))
    stream = api.run(*(primitive for primitive, _ in primitives))

    def run(_keeps_buffers: object = primitives) -> None:
        api.call("stream_rerun", stream, None)
        api.call("stream_wait", stream, 1, None)

    return run, lambda: api.reorder(result, api.wrap(np.empty(layers[-1].dims, np.float32), "nchw")).buffer


def current(api: Current, image: Array, layers: list[Layer]) -> tuple[Callable[[], object], Callable[[], Array]]:
    tensors: dict[int, tuple[Handle, Array]] = {0: (api.plain(image), image)}
    steps, (src, weights, bias, dst) = [], map(argument, ["src", "weights", "bias", "dst"])
    for layer in layers:
        (source, values), destination, (strides, *padding) = tensors[layer.source], api.desc(layer.dims), layer.window
        buffers = {src: values}
        if layer.weights is None:
            plan = api.plan(
                "pooling_forward",
                "forward_inference",
                "pooling_max",
                source,
                destination,
                strides,
                [3, 3],
                None,
                *padding,
                None,
            )
        else:
            post_ops = [("sum", 1.0, 0, "f32")] * layer.adds, [("eltwise", "eltwise_relu", 0.0, 0.0)] * layer.has_relu
            descs = source, api.like(layer.weights), api.desc(layer.dims[1:2]), destination
            attributes = api.attributes(*post_ops[0], *post_ops[1])
            plan = api.plan(
                "convolution_forward",
                "forward_inference",
                "convolution_direct",
                *descs,
                strides,
                None,
                *padding,
                attributes,
            )
            buffers |= {weights: api.pack(plan, weights, layer.weights), bias: api.buffer(api.argument(plan, bias))}
        _, result = tensors.setdefault(
            layer.destination, (api.argument(plan, dst), api.buffer(api.argument(plan, dst)))
        )
        steps.append(api.bind(plan, buffers | {dst: result}))
    return lambda: [step() for step in steps], lambda: api.unpack(
        plan, dst, result, np.empty(layers[-1].dims, np.float32)
    )


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libdnnl.so")
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()
    if options.batch < 1 or not options.library.is_file():
        parser.error("needs a library that exists, and a batch of one image at least")
    path, image, layers = options.library.resolve(), normal(0, options.batch, 3, 224, 224), list(resnet(options.batch))
    sides = [legacy(Legacy(path), image, layers), current(Current(path), image, layers)]
    times = np.min([[min(seconds(run) for _ in range(RUNS)) for run, _ in sides] for _ in range(ROUNDS)], axis=0)
    old, new = (fetch() for _, fetch in sides)
    np.testing.assert_allclose(old, new, atol=1e-4 * np.abs(new).max())
    print(f"mkldnn_*: {times[0] * 1e3:.2f} ms, dnnl_*: {times[1] * 1e3:.2f} ms, {times[0] / times[1] - 1:+.1%}")


if __name__ == "__main__":
    main()
