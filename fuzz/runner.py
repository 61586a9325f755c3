"""Runs seeded cases in child processes, so that a crash or a hang is one finding among the others."""

import argparse
import ctypes
import mmap
import os
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from calls import Library
from oxidnn import raw

CASES_PER_CHILD = 200
ADDRESS_SPACE_BYTES = 3 << 30
# The processor's flag for each instruction set.
LEVELS = {
    "sse41": "sse4_1",
    "avx2": "avx2",
    "avx512_core": "avx512vl",
    "avx512_core_vnni": "avx512_vnni",
    "avx512_core_bf16": "avx512_bf16",
}


class Progress(ctypes.Structure):
    """What a child shares with its parent."""

    _fields_ = (("seed", ctypes.c_int64), ("step", ctypes.c_char * 2048), ("outcomes", ctypes.c_char * 8192))


@dataclass
class Case:
    seed: int
    only: str
    ours: Library
    progress: Progress
    is_verbose: bool

    def doing(self, step: object) -> None:
        """Names the step that a crash will be blamed on."""
        self.progress.step = str(step).encode()[:2047]
        if self.is_verbose:
            print(step, flush=True)


def child(check: Callable[[Case], str], seeds: range, options: argparse.Namespace, progress: Progress) -> None:
    """A seed's place among the children fixes its instruction set and threads, so that it can be run again alone."""
    turn = seeds.start // CASES_PER_CHILD
    os.environ |= {"OMP_NUM_THREADS": str(1 + turn % 3), "OMP_WAIT_POLICY": "passive"}
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    ours = Library(options.library)
    ours.call("set_max_cpu_isa", f"cpu_isa_{options.levels[turn % len(options.levels)]}")
    for seed in seeds:
        progress.seed = seed
        signal.setitimer(signal.ITIMER_PROF, options.seconds)
        try:
            outcome = check(Case(seed, options.only, ours, progress, options.count == 1))
        except AssertionError as error:
            outcome = "failed"
            print(f"--seed {seed}: {error}\n    {progress.step.decode()}", flush=True)
        ours.release()
        progress.outcomes += f"{outcome};".encode()


def main(description: str | None, check: Callable[[Case], str]) -> int:
    """`check` returns a few words for the tally, or fails an assertion."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--library", type=Path, default=Path(raw.__file__).with_name("libdnnl.so.3"))
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--count", type=int, default=1000, help="of cases; a single one prints its steps")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop early, after this long")
    parser.add_argument("--only", default="", help="a part of the name of a kind of case, such as pooling")
    parser.add_argument("--seconds", type=float, default=5, help="of processor time make a hang")
    options = parser.parse_args()
    flags = Path("/proc/cpuinfo").read_text().split()
    options.levels = [level for level, flag in LEVELS.items() if flag in flags]

    progress, tally = Progress.from_buffer(mmap.mmap(-1, ctypes.sizeof(Progress))), Counter[str]()
    seed, end, deadline = options.seed, options.seed + options.count, time.monotonic() + 60 * options.minutes
    while seed < end and time.monotonic() < deadline:
        progress.seed, progress.outcomes = seed, b""
        if (process := os.fork()) == 0:
            try:
                child(check, range(seed, min(end, seed - seed % CASES_PER_CHILD + CASES_PER_CHILD)), options, progress)
            except BaseException:  # noqa: BLE001 - nothing may unwind into the parent's loop
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        tally.update(progress.outcomes.decode().split(";")[:-1])
        if status == 1:
            sys.exit(f"--seed {progress.seed}: the program itself failed\n    {progress.step.decode()}")
        elif status and progress.step.startswith(b"stock"):
            tally["stock crashed"] += 1
        elif status:
            tally["failed"] += 1
            ending = "hang" if status == -signal.SIGPROF else f"crash with status {status}"
            print(f"--seed {progress.seed}: {ending}\n    {progress.step.decode()}", flush=True)
        seed = progress.seed + 1
    print(f"{tally.total()} cases:", ", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    sys.stdout.flush()
    return int("failed" in tally)
