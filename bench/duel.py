#!/usr/bin/env python3
"""Run the same problems on a library and on stock oneDNN, in turns; compare results and times.

speed-up  oneDNN's time / the library's. The total is a geometric mean in which families count alike.
limit     oneDNN's time / the machine's floor (floor.c). It counts only multiply-adds (padding included)
          and bytes, so it is far too generous for exp, max and tiny problems, and Winograd can pass it.
create    the same ratio for creating the primitive, from one sample: trust only its mean.

oneDNN against itself gives 1.00 in total and nearly every family within 5%. About one problem in
fifteen is off by over 10%, so repeat before believing one line. Exits 1 on a wrong result, a refusal,
a crash, or a figure under --need. Needs a C++ compiler. Downloads oneDNN unless ONEDNN_PREFIX is set.
"""

import argparse
import os
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import answers
import stock
import workers

ROUNDS = 3


class Family(NamedTuple):
    name: str
    goal: str


class Ratios(NamedTuple):
    speed_up: float
    limit: float
    create: float


class Fault(Exception):
    """The library refused a problem, crashed on it or got it wrong."""


def read_problems(path: Path, pattern: re.Pattern[str]) -> list[tuple[Family, str]]:
    family, problems = Family("", ""), []
    for line in map(str.strip, path.read_text().splitlines()):
        if header := re.fullmatch(r"\[(.+)\](?: goal (.+))?", line):
            family = Family(header[1], header[2] or "")
        elif line and not line.startswith("#") and pattern.fullmatch(family.name):
            problems.append((family, line))
    return problems


class Duel:
    """One worker on each library, ours first, and one that measures the machine's floor."""

    def __init__(self, stack: ExitStack, library: Path, variables: dict[str, str]) -> None:
        def start(binary: Path, **more: str) -> workers.Worker:
            return stack.enter_context(closing(workers.Worker(binary, variables | more)))

        work, peer = Path(stack.enter_context(tempfile.TemporaryDirectory())), stock.prefix()
        (work / "libdnnl.so.3").symlink_to(library.resolve())
        client = workers.client(peer)
        self.sides = [start(client, LD_LIBRARY_PATH=f"{first}:{peer}/lib") for first in (work, peer / "lib")]
        self.floor = start(workers.floor(), OMP_PROC_BIND="true")
        self.files = work / "ours", work / "theirs"
        # One-time set-up is not creation time.
        if workers.CRASHED in self.load("reorder shape=4x8x32x32"):
            sys.exit("a worker could not start")

    def load(self, problem: str) -> list[list[str]]:
        return [side.ask(f"load {file} {problem}") for side, file in zip(self.sides, self.files, strict=True)]

    def measure(self, problem: str, seconds: float) -> Ratios | None:
        """Prints the problem's line. There are no ratios for a problem that oneDNN cannot run."""
        ours, theirs = self.load(problem)
        if theirs[0] != "ok":
            print(f"{'oneDNN: ' + theirs[0]:>44}  {problem} (ours: {ours[0]})")
            return None
        types = (re.findall(r"dt=(\S+)", problem) or ["f32"])[0].split(":")
        if fault := answers.mismatch(types, *self.files) if ours[0] == "ok" else " ".join(ours):
            raise Fault(fault)
        rounds = [[side.ask(f"time {seconds}") for side in self.sides] for _ in range(ROUNDS)]
        if any(reply[0] != "ok" for turn in rounds for reply in turn):
            raise Fault("failed while timed")
        mine, peer = (min(float(turn[side][1]) for turn in rounds) for side in (0, 1))
        _, creation, multiply_adds, bytes_read, bytes_written, kernel, *_ = theirs
        unit = {"u8": "int8", "s8": "int8", "bf16": "bf16"}.get(types[0], "f32")
        floor = float(self.floor.ask(f"{unit} {multiply_adds} {bytes_read} {bytes_written}")[1])
        speed_up, limit, create = ratios = Ratios(peer / mine, peer / floor, float(creation) / float(ours[1]))
        times = f"{mine * 1e6:10.1f} {peer * 1e6:10.1f}"
        print(f"{times} {speed_up:8.2f} {limit:6.2f} {create:6.1f}  {problem} ({kernel})", flush=True)
        return ratios


def mean(rows: list[Ratios]) -> Ratios:
    return Ratios(*map(geometric_mean, zip(*rows, strict=True))) if rows else Ratios(0, 0, 0)


def summarise(results: dict[Family, list[Ratios]], faults: int) -> tuple[float, float]:
    """Prints the table of families, and returns the total and the worst speed-up."""
    print(f"\n{'family':16} {'cases':>5} {'goal':>5} {'speed-up':>8} {'worst':>6} {'limit':>6} {'create':>6}")
    for (name, goal), rows in results.items():
        speed_up, limit, create = mean(rows)
        print(f"{name:16} {len(rows):5} {goal:>5} {speed_up:8.2f} {min(rows).speed_up:6.2f} {limit:6.2f} {create:6.1f}")
    total = mean([mean(rows) for rows in results.values()])
    cases = [row.speed_up for rows in results.values() for row in rows] or [0]
    print(
        f"speed-up {total.speed_up:.2f} (limit {total.limit:.2f}), median case {median(cases):.2f}, "
        f"worst {min(cases):.2f}, creation {total.create:.1f}x, {faults} faults"
    )
    return total.speed_up, min(cases)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("--problems", type=Path, default=workers.HERE / "problems.txt")
    parser.add_argument("--family", default=".*", help="a regular expression over family names")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--isa", help="ONEDNN_MAX_CPU_ISA for both sides; limit stays the whole machine's")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each of three rounds a side")
    parser.add_argument("--need", type=float, default=0, help="least mean speed-up over families")
    parser.add_argument("--need-each", type=float, default=0, help="least speed-up of any one problem")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"no library at {options.library}")
    try:
        problems = read_problems(options.problems, re.compile(options.family))
    except (OSError, re.error) as error:
        parser.error(str(error))
    if not problems:
        parser.error(f"no family in {options.problems} matches {options.family}")

    variables = {"OMP_NUM_THREADS": str(options.threads)} | ({"ONEDNN_MAX_CPU_ISA": options.isa} if options.isa else {})
    results: dict[Family, list[Ratios]] = defaultdict(list)
    faults = 0
    with ExitStack() as stack:
        duel = Duel(stack, options.library, variables)
        print(
            f"{'ours us':>10} {'oneDNN us':>10} {'speed-up':>8} {'limit':>6} {'create':>6}  problem (oneDNN's kernel)"
        )
        for family, problem in problems:
            try:
                if ratios := duel.measure(problem, options.seconds):
                    results[family].append(ratios)
            except Fault as fault:
                faults += 1
                print(f"{'FAULT':>44}  {problem}: {fault}")
    total, worst = summarise(results, faults)
    return int(faults > 0 or not results or total < options.need or worst < options.need_each)


if __name__ == "__main__":
    sys.exit(main())
