"""The `oxidnn` command, on a program that is linked to stock oneDNN by its path."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import stock

SOURCES = sorted(Path(__file__).resolve().parents[2].glob("examples/classify/*.c"))


def oxidnn(*arguments, **variables):
    command = [sys.executable, "-m", "oxidnn", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path, prefix = tmp_path_factory.mktemp("program") / "classify", stock.prefix()
    linking = [
        f"-L{prefix}/lib",
        "-ldnnl",
        "-lm",
        f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{prefix}/lib",
    ]
    subprocess.run(["cc", "-O1", f"-I{prefix}/include", *SOURCES, "-o", path, *linking], check=True)
    return [path, "--network=resnet18", "--runs=1"]


def test_run_replaces_the_programs_library(program):
    done = oxidnn("run", "--", *program, ONEDNN_VERBOSE="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "(oxidnn " in done.stdout


def test_run_passes_on_the_status_and_says_when_it_had_no_effect():
    done = oxidnn("run", "sh", "-c", "exit 7")
    assert done.returncode == 7
    assert "never used this library" in done.stderr
    assert oxidnn("run", "--", "sh", "-c", "kill -9 $$").returncode == 137
    assert oxidnn("run", "--", "./no-such-program").returncode == 127
    assert oxidnn("run", "--").returncode == 2


def test_compare_shows_both_sides(program):
    done = oxidnn("compare", "--", *program)
    assert done.returncode == 0, done.stderr
    (row,) = re.findall(r"^convolution (.*)", done.stdout, re.MULTILINE)
    calls, before, our_calls, after, ratio = map(float, row.split())
    assert calls == our_calls >= 20
    assert ratio == pytest.approx(before / after, abs=0.02)
    assert "_verbose" not in done.stdout + done.stderr
    assert "never used this library" in oxidnn("compare", "true").stderr


def test_info_follows_the_settings():
    printed = oxidnn("info", ONEDNN_MAX_CPU_ISA="sse41", OMP_NUM_THREADS="3").stdout
    assert re.search(r"version +oxidnn-.*\n(.*\n)+ISA +sse41\nthreads +3\n", printed)
