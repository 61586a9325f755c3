import subprocess
from pathlib import Path

import pytest
import stock

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def stock_prefix():
    return stock.prefix()


@pytest.fixture(scope="session")
def our_prefix(tmp_path_factory):
    """This library, freshly built and laid out like an installation of oneDNN."""
    subprocess.run(["cargo", "build", "--lib", "--profile", "quick", "--target-dir", "target"], cwd=ROOT, check=True)
    prefix = tmp_path_factory.mktemp("oxidnn")
    (prefix / "include").symlink_to(ROOT / "include")
    (prefix / "lib").mkdir()
    for name in ("libdnnl.so", "libdnnl.so.3"):
        (prefix / "lib" / name).symlink_to(ROOT / "target/quick/libdnnl.so")
    return prefix
