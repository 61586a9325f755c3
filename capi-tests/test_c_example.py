"""The C example, built unchanged against stock oneDNN and against this library, gives the same outputs."""

import functools
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

SOURCES = sorted((Path(__file__).resolve().parent.parent / "examples/classify").glob("*.c"))
BATCH = 2


def build(prefix, directory):
    program = directory / "classify"
    linking = [f"-L{prefix}/lib", "-ldnnl", "-lm", "-Wl,--allow-shlib-undefined"]
    subprocess.run(["cc", "-O2", f"-I{prefix}/include", *SOURCES, "-o", program, *linking], check=True)

    @functools.cache
    def classify(*options):
        command = [program, f"--batch={BATCH}", "--runs=1", "--logits", directory / "logits", *options]
        printed = subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": f"{prefix}/lib"}, text=True)
        verdict = printed.splitlines()[0].split()
        return np.fromfile(directory / "logits", np.float32).reshape(BATCH, 1000), int(verdict[-4]), float(verdict[-1])

    return classify


@pytest.fixture(scope="module")
def on_stock(stock_prefix, tmp_path_factory):
    return build(stock_prefix, tmp_path_factory.mktemp("stock"))


@pytest.fixture(scope="module")
def on_ours(our_prefix, tmp_path_factory):
    return build(our_prefix, tmp_path_factory.mktemp("ours"))


@pytest.mark.parametrize(
    "option", ["--layout=any", "--layout=nchw", "--layout=nhwc", "--layout=blocked", "--algorithm=auto"]
)
@pytest.mark.parametrize("network", ["--network=resnet18", "--network=resnet50", "--network=mobilenet_v2"])
def test_outputs_match_stock(on_stock, on_ours, network, option):
    expected, expected_class, expected_probability = on_stock(network)
    logits, best_class, probability = on_ours(network, option)
    allowed = 1e-4 * np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 50 * allowed, "the logits should depend on the image"
    assert np.abs(logits - expected).max() <= allowed
    assert best_class == expected_class
    assert probability == pytest.approx(expected_probability, abs=1e-3)
