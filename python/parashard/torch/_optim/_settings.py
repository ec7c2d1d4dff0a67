"""How a DistributedOptimizer shares its steps with the other trainers."""

import dataclasses

from parashard import _core
from parashard._cluster import _trainers


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: str
    k_steps: int = 16
    queue_steps: int = 16
    max_merged: int = 1

    def start_steps(
        self,
        trainers: _trainers.Trainers,
        run_id: int,
        tables: _core.Tables,
        specs: list[_core.TableSpec],
    ) -> _core.Steps:
        if self.mode == "sync":
            return _core.sync_steps(tables, specs, run_id, trainers.rank, trainers.count)
        if self.mode == "geo":
            return _core.geo_steps(tables, specs, trainers.count, self.k_steps)
        return _core.async_steps(tables, specs, self.queue_steps, self.max_merged)
