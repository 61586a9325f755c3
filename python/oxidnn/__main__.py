"""Try oxidnn on a program that uses oneDNN."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import raw

LIBRARY = Path(__file__).resolve().with_name("libdnnl.so.3")
NAMES = ("libdnnl.so", "libdnnl.so.3", "libdnnl.so.3.6", "libmkldnn.so", "libmkldnn.so.0")
# Every release's line for an execution has the primitive's kind after these fields, and ends in milliseconds.
EXECUTION = re.compile(rb"exec(?::external)?,(?:cpu,)?(\w+),.*,([\d.e+-]+)\s*$")
VERBOSE = re.compile(rb"(?:onednn|dnnl|mkldnn)_verbose,.*\n")
UNUSED = (
    "oxidnn: the program never used this library. It does not call oneDNN, or has its own copy linked in, "
    "as PyTorch and TensorFlow from PyPI do."
)


@contextmanager
def replacing() -> Iterator[tuple[dict[str, str], Path]]:
    """An environment in which programs get this library for oneDNN, and a file that grows if they call it."""
    with tempfile.TemporaryDirectory(prefix="oxidnn-") as folder:
        for name in NAMES:
            Path(folder, name).symlink_to(LIBRARY)
        marker = Path(folder, "used")
        marker.touch()
        # The preload also wins over a copy that the program finds by a path of its own.
        first = {"LD_LIBRARY_PATH": folder, "LD_PRELOAD": f"{folder}/{LIBRARY.name}"}
        paths = {name: ":".join(filter(None, [path, os.environ.get(name)])) for name, path in first.items()}
        yield {**os.environ, **paths, "OXIDNN_USE_MARKER": str(marker)}, marker


def finish(child: subprocess.Popen[bytes]) -> int:
    """The status that a shell would report."""
    status = child.wait()
    return status if status >= 0 else 128 - status


def run(program: list[str]) -> int:
    with replacing() as (environment, marker):
        child = subprocess.Popen(program, env=environment, close_fds=False)
        # The terminal interrupts the program itself, which decides what that means.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: child.send_signal(number))
        status = finish(child)
        if not marker.stat().st_size:
            print(UNUSED, file=sys.stderr)
    return status


@dataclass
class Profile:
    calls: Counter[str] = field(default_factory=Counter)
    milliseconds: Counter[str] = field(default_factory=Counter)


def profile(program: list[str], environment: dict[str, str], side: str) -> Profile:
    """Runs the program, passing on its own output to standard error."""
    result, start = Profile(), time.perf_counter()
    verbose = dict.fromkeys(["ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE"], "1")
    with subprocess.Popen(program, env=environment | verbose, stdout=subprocess.PIPE) as child:
        for line in child.stdout or []:
            if (logged := VERBOSE.search(line)) and (found := EXECUTION.search(logged[0])):
                for row in (found[1].decode(), "all primitives"):
                    result.calls[row] += 1
                    result.milliseconds.update({row: float(found[2])})
            sys.stderr.buffer.write(VERBOSE.sub(b"", line))
            sys.stderr.flush()
    if status := finish(child):
        print(f"oxidnn: the program ended with status {status} on {side}", file=sys.stderr)
        sys.exit(status)
    result.milliseconds.update({"whole program": (time.perf_counter() - start) * 1e3})
    return result


def compare(program: list[str]) -> int:
    theirs = profile(program, dict(os.environ), "its own oneDNN")
    with replacing() as (environment, marker):
        ours = profile(program, environment, "oxidnn")
        if not marker.stat().st_size:
            sys.exit(UNUSED)
    print(f"{'':24}{'oneDNN calls':>13}{'ms':>11}{'oxidnn calls':>14}{'ms':>11}{'speed-up':>10}")
    totals = ["all primitives", "whole program"]
    kinds = [kind for kind, _ in (theirs.milliseconds + ours.milliseconds).most_common() if kind not in totals]
    for row in kinds + totals:
        before, after = theirs.milliseconds[row], ours.milliseconds[row]
        ratio = f"{before / after:.2f}" if before and after else "-"
        print(f"{row:24}{theirs.calls[row] or '':>13}{before:11.2f}{ours.calls[row] or '':>14}{after:11.2f}{ratio:>10}")
    return 0


def info() -> int:
    version = raw.dnnl_version().contents
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"version    {version.hash}, for oneDNN {version.major}.{version.minor}")
    print(f"library    {LIBRARY}")
    print(f"processor  {model[1] if model else 'unknown'}")
    print(f"ISA        {raw.dnnl_cpu_isa2str(raw.dnnl_get_effective_cpu_isa()).decode().removeprefix('cpu_isa_')}")
    print(f"threads    {raw.oxidnn_get_max_threads()}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="oxidnn", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the processor, the instruction set and the threads")
    for name, text in [
        ("run", "run a program on this library"),
        ("compare", "run a program on its own oneDNN, then on this library, and show the times by primitive"),
    ]:
        command = commands.add_parser(name, help=text, description=text, usage=f"oxidnn {name} -- PROGRAM...")
        command.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args()
    if options.command == "info":
        return info()
    program = options.program[options.program[:1] == ["--"] :]
    if not program:
        parser.error(f"name a program: oxidnn {options.command} -- PROGRAM...")
    try:
        return run(program) if options.command == "run" else compare(program)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        print(f"oxidnn: cannot run {program[0]}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main())
