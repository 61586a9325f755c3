"""Times the operations that oneDNN lacks beside OpenVINO's and torchvision's, and checks that the results agree.

Each library runs in a process of its own, on data in the layouts that it prefers. OpenVINO's time is what its
profiler gives the operator's node, without the conversions around it. A time is the least mean of several rounds.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from bindings import Array, Current
from layers import LAYERS

ROUNDS, ROUND_SECONDS = 5, 0.1
TOLERANCE = 1e-4


def fastest(run: Callable[[], object], seconds: Callable[[int], float] = lambda _: time.perf_counter()) -> float:
    """`seconds` is a clock, which is told how many runs there have been."""
    run()
    means, runs = [], 1
    for _ in range(ROUNDS):
        before, start, end = runs, seconds(runs), time.perf_counter() + ROUND_SECONDS
        while runs == before or time.perf_counter() < end:
            run()
            runs += 1
        means.append((seconds(runs) - start) / (runs - before))
    return min(means)


def ours(layer: Any, options: argparse.Namespace) -> tuple[float, Array]:
    run, fetch = layer.ours(Current(options.library))
    return fastest(run), fetch()


def openvino(layer: Any, options: argparse.Namespace) -> tuple[float, Array]:
    import openvino as ov
    from openvino import opset8

    node, given, kind = layer.openvino(ov, opset8)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERF_COUNT": True, "INFERENCE_NUM_THREADS": options.threads}
    model = ov.Core().compile_model(ov.Model([node], [parameter for parameter, _ in given]), "CPU", settings)
    request = model.create_infer_request()
    for index, (_, values) in enumerate(given):
        request.set_input_tensor(index, ov.Tensor(values))

    def node_seconds(runs: int) -> float:
        """The profiler gives the mean so far."""
        (mean,) = (step.real_time for step in request.profiling_info if step.node_type == kind)
        return float(mean.total_seconds() * runs)

    return fastest(lambda: request.infer(share_outputs=True), node_seconds), request.get_output_tensor().data.copy()


def torchvision(layer: Any, _: argparse.Namespace) -> tuple[float, Array]:
    import torch
    from torchvision import ops

    run = layer.torchvision(torch, ops)
    return fastest(run), run().numpy()


def measure(side: Any, names: list[str], options: argparse.Namespace) -> dict[str, tuple[float, Array]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        served = [name for name in names if hasattr(LAYERS[name], side.__name__)]
        return {name: worker.submit(side, LAYERS[name], options).result() for name in served}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libdnnl.so")
    parser.add_argument("--only", default="", help="times only the layers whose name has this text")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    names = [name for name in LAYERS if options.only.strip().lower() in name.lower()]
    if not names or options.threads < 1 or not options.library.is_file():
        parser.error(f"needs a library that exists, a thread at least, and one of these layers: {list(LAYERS)}")
    options.library = options.library.resolve()
    # OpenVINO reports its use over the network unless CI is set.
    os.environ.update(OMP_NUM_THREADS=str(options.threads), CI="true")

    own, *rivals = (measure(side, names, options) for side in (ours, openvino, torchvision))
    print("| Layer | oxidnn, µs | OpenVINO, µs | torchvision, µs | Speed-up over the faster |\n|---|--:|--:|--:|--:|")
    wrong = []
    for name, (seconds, result) in own.items():
        others = [rival[name] for rival in rivals if name in rival]
        cells = " | ".join(f"{rival[name][0] * 1e6:,.0f}" if name in rival else "" for rival in rivals)
        print(f"| {name} | {seconds * 1e6:,.1f} | {cells} | {min(other[0] for other in others) / seconds:.1f} |")
        wrong += [name for _, theirs in others if not np.abs(theirs - result).max() <= TOLERANCE * np.abs(theirs).max()]
    if wrong:
        sys.exit(f"the results differ in {wrong}")


if __name__ == "__main__":
    main()
