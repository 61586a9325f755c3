import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import stock
from bindings import Legacy, apply

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def stock_prefix():
    return stock.prefix()


@pytest.fixture(scope="session")
def our_prefix(stock_prefix, tmp_path_factory):
    """This library, freshly built and installed with stock oneDNN's C++ headers."""
    build, prefix = ROOT / "build/quick", tmp_path_factory.mktemp("oxidnn")
    options = ["-DOXIDNN_PROFILE=quick", "-DCMAKE_INSTALL_LIBDIR=lib", f"-DOXIDNN_CXX_HEADERS={stock_prefix}/include"]
    for arguments in (
        ["-S", ROOT, "-B", build, *options],
        ["--build", build],
        ["--install", build, "--prefix", prefix],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    return prefix


@pytest.fixture(scope="session")
def legacy_prefix():
    return stock.legacy_prefix()


@pytest.fixture(scope="session")
def our_library(our_prefix):
    return our_prefix / "lib/libmkldnn.so.0"


@pytest.fixture(scope="session")
def on_both(our_library, legacy_prefix):
    """Gives what `function(library, *arguments)` returns for this library and for stock MKL-DNN 0.21.

    Stock has a process of its own, which keeps its OpenMP runtime out of the other tests.
    """
    ours, path = Legacy(our_library), legacy_prefix / "lib/libmkldnn.so.0"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_LIBRARY_PATH", str(path.parent))
            patch.setenv("OMP_NUM_THREADS", "1")
            worker.submit(int).result()

        def run(function, *arguments):
            theirs = worker.submit(apply, path, function, *arguments)
            return function(ours, *arguments), theirs.result()

        yield run
