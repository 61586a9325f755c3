#!/usr/bin/env python3
"""Time the C example's networks beside OpenVINO and ONNX Runtime: f32, batch 1, in turns."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROUNDS, RUNS = 5, 30
IMAGE = (1, 3, 224, 224)
# Long enough for an engine's idle threads to stop spinning.
PAUSE_SECONDS = 0.5

# A name and its channels.
Value = tuple[str, int]


class Graph:
    """The layers of examples/classify/networks.c, with random weights."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.random = np.random.default_rng(0)

    def add(self, operation: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def parameters(self, outputs: int, *window: int) -> tuple[str, str]:
        weights = self.random.normal(size=(outputs, *window)) / np.sqrt(np.prod(window))
        return self.constant(weights), self.constant(self.random.normal(size=outputs))

    def convolution(self, x: Value, channels: int, kernel: int, stride: int = 1, groups: int = 1) -> Value:
        parameters = self.parameters(channels, x[1] // groups, kernel, kernel)
        return self.add("Conv", x[0], *parameters, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups), channels

    def relu(self, x: Value) -> Value:
        return self.add("Relu", x[0]), x[1]

    def relu6(self, x: Value) -> Value:
        return self.add("Clip", x[0], self.constant(0), self.constant(6)), x[1]

    def model(self, features: Value) -> bytes:
        means = self.add("Flatten", self.add("GlobalAveragePool", features[0]))
        result = self.add("Softmax", self.add("Gemm", means, *self.parameters(1000, features[1]), transB=1))
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("image", IMAGE), (result, (1, 1000)))
        ]
        graph = helper.make_graph(self.nodes, "network", *ends, self.constants)
        return bytes(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
        )


def resnet50(graph: Graph) -> Value:
    x = graph.relu(graph.convolution(("image", 3), 64, 7, 2))
    x = graph.add("MaxPool", x[0], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage > 0 and block == 0 else 1
            shortcut = x if x[1] == 4 * width else graph.convolution(x, 4 * width, 1, stride)
            x = graph.relu(graph.convolution(graph.relu(graph.convolution(x, width, 1)), width, 3, stride))
            x = graph.relu((graph.add("Add", graph.convolution(x, 4 * width, 1)[0], shortcut[0]), 4 * width))
    return x


def mobilenet_v2(graph: Graph) -> Value:
    x = graph.relu6(graph.convolution(("image", 3), 32, 3, 2))
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for expansion, channels, blocks, stride in stages:
        for block in range(blocks):
            y = graph.relu6(graph.convolution(x, expansion * x[1], 1)) if expansion > 1 else x
            y = graph.convolution(graph.relu6(graph.convolution(y, y[1], 3, 1 if block else stride, y[1])), channels, 1)
            x = (graph.add("Add", y[0], x[0]), channels) if block else y
    return graph.relu6(graph.convolution(x, 1280, 1))


def rivals(model: bytes, threads: int) -> dict[str, Callable[[], object]]:
    os.environ["CI"] = "true"  # turns OpenVINO's telemetry off
    import onnxruntime
    import openvino

    image = np.random.default_rng(1).normal(size=IMAGE).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(image))
    return {"OpenVINO": request.infer, "ONNX Runtime": lambda: session.run(None, {"image": image})}


def mean_milliseconds(run: Callable[[], object]) -> float:
    run()
    start = time.perf_counter()
    for _ in range(RUNS):
        run()
    elapsed = time.perf_counter() - start
    time.sleep(PAUSE_SECONDS)
    return 1e3 * elapsed / RUNS


def example_milliseconds(example: Path, network: str) -> float:
    command = [str(example), "--network", network, "--algorithm", "auto", "--runs", str(RUNS)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path, help="the built C example, such as build/release/classify")
    example = parser.parse_args().example.resolve()
    for network in resnet50, mobilenet_v2:
        graph = Graph()
        engines = rivals(graph.model(network(graph)), len(os.sched_getaffinity(0)))
        rounds = [
            [example_milliseconds(example, network.__name__), *map(mean_milliseconds, engines.values())]
            for _ in range(ROUNDS)
        ]
        ours, *others = np.min(rounds, axis=0)
        times = ", ".join(f"{name} {least:.2f} ms" for name, least in zip(engines, others, strict=True))
        print(f"{network.__name__}: ours {ours:.2f} ms, {times}; speed-up {min(others) / ours:.2f}")


if __name__ == "__main__":
    main()
