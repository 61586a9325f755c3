"""Plans for teams larger than the machine's: one image must be shared out evenly, and give one thread's results."""

import ctypes
import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import oxidnn
import pytest


def values(*shape):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def channels_last(channels, size):
    return values(1, size, size, channels).transpose(0, 3, 1, 2)


def convolution(x, outputs, kernel, groups=1, **options):
    weights = values(outputs, x.shape[1] // groups, kernel, kernel)
    return x, oxidnn.convolution.prepare(weights, padding=kernel // 2, groups=groups, **options)


LAYERS = {
    "first layer": lambda: convolution(channels_last(3, 224), 64, 7, stride=2),
    "3x3 at 56": lambda: convolution(channels_last(64, 56), 64, 3),
    "3x3 at 14": lambda: convolution(channels_last(256, 14), 256, 3),
    "3x3 at 7": lambda: convolution(channels_last(512, 7), 512, 3),
    "1x1 at 56": lambda: convolution(channels_last(64, 56), 256, 1),
    "1x1 at 7": lambda: convolution(channels_last(512, 7), 2048, 1),
    "planar 3x3": lambda: convolution(values(1, 128, 28, 28), 128, 3),
    "winograd": lambda: convolution(channels_last(128, 56), 128, 3, algorithm="auto"),
    "groups": lambda: convolution(channels_last(256, 28), 256, 3, groups=32),
    "depthwise": lambda: convolution(channels_last(144, 112), 144, 3, groups=144),
    "planar depthwise": lambda: convolution(values(1, 192, 56, 56), 192, 7, groups=192),
    "pooling": lambda: (channels_last(256, 112), oxidnn.max_pool.prepare(3, stride=2, padding=1)),
    "matmul": lambda: (values(197, 768), oxidnn.matmul.prepare(values(768, 768))),
    "matmul of one row": lambda: (values(1, 2048), oxidnn.matmul.prepare(values(2048, 8192))),
    "softmax": lambda: (values(12, 384, 384), oxidnn.softmax.prepare()),
}


def shares(runtime_path, name, threads):
    """How many outputs each member writes, and the largest difference from one thread as a share of the largest."""
    runtime, written = ctypes.CDLL(runtime_path), np.zeros(threads)
    observer = ctypes.c_void_p.in_dll(runtime, "observer")
    runtime.omp_set_num_threads(1)
    x, layer = LAYERS[name]()
    expected = layer(x)
    runtime.omp_set_num_threads(threads)
    x, layer = LAYERS[name]()
    out = layer(x)

    @ctypes.CFUNCTYPE(None, ctypes.c_int)
    def observe(member):
        written[member] += np.count_nonzero(~np.isnan(out)) - written.sum()

    out.fill(np.nan)
    observer.value = ctypes.cast(observe, ctypes.c_void_p).value
    layer(x, out=out)
    observer.value = None
    return written, np.abs(out - expected).max() / np.abs(expected).max()


@pytest.fixture(scope="module")
def on_a_team(tmp_path_factory):
    """The runtime has a process of its own, since the library never lets go of one."""
    path, source = (
        tmp_path_factory.mktemp("team") / "libgomp_serial.so",
        Path(__file__).parent / "support/serial_team.c",
    )
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o", path], check=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        yield lambda *arguments: worker.submit(shares, str(path), *arguments).result()


@pytest.mark.parametrize(("threads", "least"), [(16, 0.8), (64, 0.6)])
@pytest.mark.parametrize("name", LAYERS)
def test_one_image_is_shared_evenly(on_a_team, name, threads, least):
    written, error = on_a_team(name, threads)
    assert error <= 1e-5
    assert written.mean() / written.max() >= least
