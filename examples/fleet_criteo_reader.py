"""The pipe command of fleet_criteo.py. A line is a label, 13 counts and 26 ids, between tabs."""

import math
from collections.abc import Callable, Iterator, Sequence

from parashard.distributed import fleet

Sample = list[tuple[str, Sequence[float]]]


class CriteoReader(fleet.MultiSlotDataGenerator):
    def generate_sample(self, line: str) -> Callable[[], Iterator[Sample]]:
        def samples() -> Iterator[Sample]:
            label, *cells = line.rstrip("\r\n").split("\t")
            counts = [math.log1p(max(0, float(cell or 0))) / 2 for cell in cells[:13]]
            sample: Sample = [("click", [int(label)]), ("counts", counts)]
            for field, cell in enumerate(cells[13:], 1):
                sample.append((f"C{field}", [field << 32 | int(cell, 16)] if cell else []))
            yield sample

        return samples


if __name__ == "__main__":
    CriteoReader().run_from_stdin()
