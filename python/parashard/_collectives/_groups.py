"""The ranks of a job, and groups of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from parashard import _core
from parashard._collectives._gpu import Gpu
from parashard._collectives._tasks import PendingTasks
from parashard._common import _arguments
from parashard._common._process_scoped import ProcessScoped
from parashard._errors import BadTypeError, Error


@dataclass(frozen=True, eq=False)
class Group:
    """Some of the job's ranks. `rank` is this process's place among `ranks`, or -1."""

    id: int
    rank: int
    ranks: list[int]

    @property
    def nranks(self) -> int:
        """How many ranks the group has."""
        return len(self.ranks)

    @property
    def world_size(self) -> int:
        """The same as `nranks`."""
        return self.nranks

    def __repr__(self) -> str:
        return f"Group(id={self.id}, rank={self.rank}, nranks={self.nranks}, ranks={self.ranks})"


class World:
    def __init__(self, master: str = "", is_the_trainers: bool = False) -> None:
        """`master` is for when the variables do not say where the rendezvous is."""
        self.core = _core.World(master)
        self.is_the_trainers = is_the_trainers  # The user has not asked for it.
        self.all = Group(*self.core.all())
        self.pending = PendingTasks()
        self.gpu = Gpu(self.core)

    def report_error(self, group: Group, kind: str, error: Error) -> None:
        """Fails the operation for the others, who would otherwise wait for this rank."""
        self.core.start(group.id, kind, [], [], 0, "SUM", str(error))

    def leave(self, finishes_tasks: bool) -> None:
        try:
            if finishes_tasks:
                self.pending.wait_before_exit(self.core.peer_timeout())
        finally:
            self.gpu.close()
            self.core.close()


world = ProcessScoped[World]("init_parallel_env()", World.leave)


def init_parallel_env() -> Group:
    """Joins the ranks that the environment names, and returns the group of them all.

    With no such variables, this process is alone. A second call gives the same group.
    """
    current = world.current or world.join(World)
    current.is_the_trainers = False
    return current.all


def new_group(ranks: Iterable[int] | None = None) -> Group:
    """Makes a group of the given global ranks, by default of all. Every process must call this."""
    current = world.get()
    if ranks is None:
        ranks = current.all.ranks
    try:
        if not isinstance(ranks, Iterable):
            raise BadTypeError(f"ranks must be a list of integers, not {type(ranks).__name__}")
        numbers = [_arguments.whole_number("a rank", rank) for rank in ranks]
    except Error as error:
        current.report_error(current.all, "new_group", error)
        raise
    return Group(*current.core.new_group(numbers))
