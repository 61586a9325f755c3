"""The processes that the benchmark measures with, and how they are built."""

import contextlib
import hashlib
import os
import select
import signal
import subprocess
from pathlib import Path

import stock

HERE = Path(__file__).resolve().parent
PATIENCE_SECONDS = 120
CRASHED = ["crashed-or-hung"]


def compiled(name: str, sources: list[Path], command: list[str]) -> Path:
    """Runs the compiler unless its result for these sources and options is in the cache."""
    recipe = b"".join(map(Path.read_bytes, sorted(sources))) + repr(command).encode()
    binary = stock.CACHE / f"{name}-{hashlib.sha256(recipe).hexdigest()[:10]}"
    if not binary.exists():
        stock.CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = binary.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", unfinished], check=True)
        unfinished.rename(binary)
    return binary


def client(peer: Path) -> Path:
    command = ["c++", "-std=c++17", "-O1", f"{HERE}/worker/main.cpp", f"-I{peer}/include", f"-L{peer}/lib", "-ldnnl"]
    return compiled("worker", list(HERE.glob("worker/*pp")), [*command, "-Wl,--allow-shlib-undefined,-z,lazy"])


def floor() -> Path:
    source = HERE / "floor.c"
    return compiled("floor", [source], ["cc", "-O2", "-march=native", "-fopenmp", str(source)])


class Worker:
    """A process that answers a line with a line, stopped between requests so that its idle threads disturb nobody."""

    def __init__(self, binary: Path, variables: dict[str, str]) -> None:
        self.binary, self.environment = binary, os.environ | variables
        self.process = self.start()

    def start(self) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen([self.binary], stdin=pipe, stdout=pipe, text=True, env=self.environment)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def ask(self, request: str) -> list[str]:
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        reply: list[str] = []
        with contextlib.suppress(BrokenPipeError):
            print(request, file=self.process.stdin, flush=True)
            if select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
                reply = self.process.stdout.readline().split()
        if not reply:
            self.process.kill()
            self.process = self.start()
            return CRASHED
        self.process.send_signal(signal.SIGSTOP)
        return reply
