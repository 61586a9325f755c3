#!/usr/bin/env python3
"""Measure each convolution algorithm's error against f64, on the 3x3 layers of resnet18.py and an image's activations.

An error is the largest in a layer's output, as a share of that output's largest magnitude.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from resnet18 import DIRECT, Library, Tensor, dims, prepare, resnet18

ALGORITHMS = {"direct": DIRECT, "winograd": 0x2, "auto": 0x3}


class Probe(Library):
    """Before it runs a 3x3 layer of stride 1, prints the error that each algorithm makes there."""

    def convolution(
        self, x: Tensor, weights: Tensor, bias: Tensor, stride: int, *, relu: bool = True, plus: Tensor | None = None
    ) -> Tensor:
        if weights.shape[2] == 3 and stride == 1:
            padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
            windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
            exact = np.einsum("nchwij,ocij->nohw", windows, weights.astype(np.float64), optimize=True)
            exact += bias[:, None, None]
            window: list[object] = [dims(1, 1), None, dims(1, 1), dims(1, 1), None]
            print(f"{len(weights):8} {x.shape[2]:4}", end="")
            for algorithm in ALGORITHMS.values():
                tensors = x, weights, bias, np.empty(exact.shape, np.float32)
                found = self.weighted("convolution", tensors, [algorithm], window)
                print(f" {np.abs(found - exact).max() / np.abs(exact).max():9.1e}", end="")
            print()
        return super().convolution(x, weights, bias, stride, relu=relu, plus=plus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+", help="they form one batch")
    parser.add_argument("--library", type=Path, default=Path(__file__).parent.parent / "target/release/libdnnl.so")
    options = parser.parse_args()
    try:
        probe, images = Probe(options.library), np.concatenate([prepare(path) for path in options.images])
        print("channels side", *(f"{name:>9}" for name in ALGORITHMS))
        resnet18(probe, images)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
