"""Values that a careless caller might pass to either API."""

import math

import numpy as np
from calls import guarded
from problems import Problems

SMALL = [-1, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 12, 13, 17, 33]
LARGE = [(1 << 31) - 1, 1 << 31, 1 << 32, 1 << 55, (1 << 63) - 1, -(1 << 31), -(1 << 63)]
REALS = [0.0, -1.0, 1.0, 0.5, 1e38, 1e-45, math.inf, math.nan]
# A problem with a larger tensor is created, but not run.
MAX_BYTES = 1 << 20


class Damage(Problems):
    def integer(self) -> int:
        return self.choice(LARGE if self.chance(0.15) else SMALL)

    def buffer(self, size: int) -> np.typing.NDArray[np.uint8]:
        """Random bytes against a guard page."""
        buffer = guarded(size, at_end=self.chance(0.5))
        buffer.data[:] = self.randbytes(len(buffer))
        # Random bits are never a region's image, and seldom a position in one.
        if self.chance(0.3) and len(buffer) % 4 == 0:
            floats, draw = buffer.view("<f4"), np.random.default_rng(self.getrandbits(32))
            floats[:] = draw.choice([*SMALL, *REALS, -1e38, -0.5], len(floats))
            floats[::5] = 0
        return buffer
