import subprocess
from pathlib import Path

import pytest
import stock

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
