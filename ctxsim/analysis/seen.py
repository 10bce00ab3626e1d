"""Remember which requests have been billed, in eight bytes each, for fleets of millions."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray


class SeenRequests:
    """A set of request keys, held as sorted runs of 64-bit digests that merge as they grow."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint64]] = []

    def add(self, keys: list[str]) -> frozenset[str]:
        """Add `keys`, and return those that were there already."""
        if not keys:
            return frozenset()
        digests = b"".join(blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
        new = np.frombuffer(digests, np.uint64)
        known = np.zeros(len(new), np.bool_)
        for run in self._runs:
            known |= run.take(run.searchsorted(new), mode="clip") == new
        while self._runs and len(self._runs[-1]) <= 2 * len(new):
            new = np.concatenate((self._runs.pop(), new))
        self._runs.append(np.sort(new))
        return frozenset(keys[index] for index in np.flatnonzero(known))
