"""A cuckoo hash table from keys to rows, which a few tensor operations can search."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_ROUNDS = 400


class CuckooIndex(NamedTuple):
    """Rows count from 1, and row 0 stands for every other key.

    A key's row is in `slots` at one of the two places `key % moduli + starts`, where the remainder
    is never negative. It is the one for which `keys[row]` is that key.
    """

    moduli: NDArray[np.int64]
    starts: NDArray[np.int64]
    slots: NDArray[np.int64]
    keys: NDArray[np.int64]

    @staticmethod
    def of(distinct_keys: NDArray[np.int64]) -> "CuckooIndex":
        keys = np.concatenate([np.zeros(1, np.int64), distinct_keys])
        size = len(keys) * 5 // 4 + 1
        while True:
            # Neighbouring numbers are coprime, so the two remainders are independent.
            index = CuckooIndex(
                np.array([size, size + 1]),
                np.array([0, size]),
                np.zeros(2 * size + 1, np.int64),
                keys,
            )
            if index._place_rows():
                return index
            size += size // 16 + 1

    def _place_rows(self) -> bool:
        """In each round, all waiting rows claim their place in one half, and evict its holder."""
        waiting = np.arange(1, len(self.keys))
        for half in np.arange(_MAX_ROUNDS) % 2:
            places = self.keys[waiting] % self.moduli[half] + self.starts[half]
            evicted = self.slots[places]
            self.slots[places] = waiting
            has_won = self.slots[places] == waiting
            waiting = np.concatenate([waiting[~has_won], evicted[has_won & (evicted > 0)]])
            if waiting.size == 0:
                return True
        return False
