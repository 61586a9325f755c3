"""Compares the outputs that two workers wrote."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Largest difference allowed, as a share of the largest value in oneDNN's output.
TOLERANCE = {"f32": 1e-4, "f16": 4e-3, "bf16": 2e-2}


def outputs(path: Path) -> list[NDArray[np.float32]]:
    with path.open("rb") as file:
        counts = iter(lambda: file.read(8), b"")
        return [np.fromfile(file, np.float32, int.from_bytes(count, "little")) for count in counts]


def mismatch(types: list[str], ours: Path, theirs: Path) -> str | None:
    """What is wrong with our outputs, if anything. The last of `types` is the destination's."""
    for got, want in zip(outputs(ours), outputs(theirs), strict=True):
        allowed = max(TOLERANCE.get(name, TOLERANCE["f32"]) for name in types) * float(np.abs(want).max())
        if types[-1] in ("u8", "s8"):
            allowed = 1  # a tie may round either way, but only rarely
            if (share := np.mean(got != want)) > 0.02:
                return f"WRONG: {share:.0%} of the integers differ"
        if not (error := np.abs(got - want).max()) <= allowed:
            return f"WRONG: off by {error:.3g}, allowed {allowed:.3g}"
    return None
