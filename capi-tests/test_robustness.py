"""Short runs of the fuzzers, what their long runs have found, and the C harness under stricter eyes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from calls import Library, Refusal, Tensor
from oxidnn import raw
from problems import call

ROOT = Path(__file__).resolve().parent.parent
# These two measure and limit the process's memory, which a checker or an emulator changes.
PROGRAMS = [path for path in sorted(ROOT.glob("capi-tests/*.c")) if path.stem not in ("out_of_memory", "process")]
INFERENCE = "forward_inference"


def convolution(source, weights, result, padding):
    tensors = Tensor(source), Tensor(weights), None, Tensor(result)
    return call("convolution_forward", INFERENCE, "convolution_direct", *tensors, (1,), (0,), padding, padding, None)


LONG = Tensor((1, 4, 1 << 32))
PAST_A_LIMIT = {
    "shuffled axis": call("shuffle_forward", INFERENCE, LONG, LONG, 2, 2, None),
    "LRN window": call("lrn_forward", INFERENCE, "lrn_within_channel", LONG, LONG, 1 << 33, 1.0, 1.0, 1.0, None),
    "excludes padding": call(
        "pooling_forward", INFERENCE, "pooling_avg_exclude_padding", LONG, LONG, (1,), (3,), (0,), (1,), (1,), None
    ),
    "channels": convolution((1, 3, 4), (1 << 31, 3, 1), (1, 1 << 31, 4), (0,)),
    "taps": convolution((1, 3, 4), (2, 3, (1 << 30) + 1), (1, 2, 4), (1 << 29,)),
}


@pytest.mark.parametrize("reason", PAST_A_LIMIT)
def test_sizes_past_a_limit_are_refused_with_their_reason(our_prefix, reason):
    library = Library(our_prefix / "lib/libdnnl.so.3")
    with pytest.raises(Refusal) as refusal:
        library.describe(PAST_A_LIMIT[reason])
    assert refusal.value.status == raw.dnnl_unimplemented
    assert reason in library.reason()


@pytest.mark.parametrize("program", ["misuse", "sweep"])
def test_fuzzer_finds_nothing(our_prefix, program):
    command = [sys.executable, ROOT / f"fuzz/{program}.py", "--library", our_prefix / "lib/libdnnl.so.3"]
    subprocess.run([*command, "--count=2000"], env=os.environ | {"PYTHONPATH": str(ROOT / "bench")}, check=True)


@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_harness_leaks_nothing(our_prefix, source, tmp_path):
    linking = [f"-L{our_prefix}/lib", f"-Wl,-rpath,{our_prefix}/lib", "-ldnnl", "-lm"]
    program = tmp_path / source.stem
    subprocess.run(["cc", "-fsanitize=leak", f"-I{our_prefix}/include", source, "-o", program, *linking], check=True)
    subprocess.run([program], check=True)


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="no qemu-user")
@pytest.mark.parametrize("processor", ["Nehalem", "SandyBridge", "Haswell"])
def test_harness_runs_on_older_processors(our_prefix, processor):
    for source in PROGRAMS:
        subprocess.run(["qemu-x86_64", "-cpu", processor, ROOT / f"build/quick/test_{source.stem}"], check=True)
