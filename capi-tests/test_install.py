"""Programs outside the checkout build and run on each kind of installation."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(engine C CXX)
find_package(dnnl 3 CONFIG REQUIRED)
file(GLOB sources classify/*.c)
add_executable(network ${sources})
add_executable(engine engine.cpp)
target_link_libraries(network DNNL::dnnl m)
target_link_libraries(engine DNNL::dnnl)
"""
ENGINE = """
#include <dnnl.hpp>
#include <iostream>
int main() {
    using namespace dnnl;
    engine cpu(engine::kind::cpu, 0);
    float values[] = {-1, 2};
    memory::desc desc({2}, memory::data_type::f32, memory::format_tag::a);
    memory x(desc, cpu, values);
    eltwise_forward relu({cpu, prop_kind::forward_inference, algorithm::eltwise_relu, desc, desc, 0.f});
    relu.execute(stream(cpu), {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, x}});
    std::cout << values[0] << ' ' << values[1] << ' ' << version()->hash;
}
"""
NETWORK = """
import numpy as np, oxidnn
x = oxidnn.convolution(np.ones((1, 3, 8, 8), "f"), np.ones((4, 3, 3, 3), "f"), activation="relu")
x = oxidnn.matmul(oxidnn.max_pool(x, 6).reshape(1, 4), np.eye(4, dtype="f"))
print(x.sum(), oxidnn.softmax(x)[0, 0])
"""


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_cmake_package_serves_c_and_cpp(our_prefix, tmp_path):
    shutil.copytree(ROOT / "examples/classify", tmp_path / "classify")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "engine.cpp").write_text(ENGINE)
    output("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={our_prefix}", cwd=tmp_path)
    output("cmake", "--build", "build", cwd=tmp_path)
    assert output(tmp_path / "build/engine").startswith("0 2 oxidnn")
    assert "convolution" in output(tmp_path / "build/network", "--network=resnet18", "--runs=1")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="no pkg-config")
def test_pkg_config_gives_working_flags(our_prefix, tmp_path):
    environment = os.environ | {
        "PKG_CONFIG_PATH": f"{our_prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{our_prefix}/lib",
    }
    flags = output("pkg-config", "--cflags", "--libs", "dnnl >= 3.13", env=environment).split()
    output("cc", ROOT / "capi-tests/eltwise.c", *flags, "-lm", "-o", tmp_path / "eltwise")
    output(tmp_path / "eltwise", env=environment)


@pytest.mark.parametrize("name", ["libdnnl.so.3", "libdnnl.so.3.6", "libmkldnn.so.0"])
def test_each_name_is_a_soname_that_leads_to_this_library(our_prefix, stock_prefix, name):
    library = our_prefix / "lib" / name
    assert re.findall(r"SONAME +(\S+)", output("objdump", "-p", library)) == [name]
    probe = f"import ctypes; print(ctypes.CDLL('{library}').oxidnn_get_max_threads())"
    environment = os.environ | {"OMP_NUM_THREADS": "3", "LD_LIBRARY_PATH": f"{stock_prefix}/lib"}
    assert output(sys.executable, "-c", probe, env=environment) == "3\n"


def test_every_declared_function_is_exported(our_prefix):
    text = "".join(path.read_text() for path in our_prefix.glob("include/**/*.h"))
    declared = set(re.findall(r"^\w.*?\b((?:dnnl|mkldnn|oxidnn)_\w+)\(", text, re.MULTILINE))
    assert len(declared) > 150
    assert declared <= set(output("nm", "-D", "--defined-only", our_prefix / "lib/libdnnl.so.3").split())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_install_runs_a_network(source, tmp_path):
    # The checkout's target directory spares the clone most of its build.
    environment = os.environ | {"OXIDNN_PROFILE": "quick", "CARGO_TARGET_DIR": str(ROOT / "target")}
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        output(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, env=environment)
        package = str(next(tmp_path.glob("oxidnn-*-py3-none-linux_x86_64.whl")))
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}@{output('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    else:
        pytest.skip("this is not a git checkout")
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    output(*pip, "--python", tmp_path / "env/bin/python", "install", package, env=environment)
    assert output(tmp_path / "env/bin/python", "-c", NETWORK, cwd=tmp_path) == "108.0 0.25\n"
    assert str(tmp_path) in output(tmp_path / "env/bin/oxidnn", "info")
