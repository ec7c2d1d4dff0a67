"""This process's rank, and the size of its job."""

from parashard import _core
from parashard._collectives import _groups
from parashard.distributed import _client, _rpc


def _rank_and_size() -> tuple[int, int]:
    if world := _groups.world.current:
        return world.all.rank, world.all.nranks
    if worker := _rpc._worker.current:
        return worker.own()[1], len(worker.all())
    if (client := _client.connection.current) and not _core.has_place():
        return client.core.rank_and_size()
    return _core.place()


def get_rank() -> int:
    """This process's rank. Before any init it comes from the environment, and is 0 without one."""
    return _rank_and_size()[0]


def get_world_size() -> int:
    """The number of ranks. Before any init it comes from the environment, and is 1 without one."""
    return _rank_and_size()[1]
