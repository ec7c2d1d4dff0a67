"""The workers and calls that `parashard.distributed.rpc` offers."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, cast

from parashard import _core, _errors
from parashard._common import _arguments, _process_scoped
from parashard.distributed import _wire

_T = TypeVar("_T")

_worker = _process_scoped.ProcessScoped[_core.Worker](
    "init_rpc()", lambda worker, _: worker.close()
)
_this_thread = threading.local()
_shutting_down: dict[_core.Worker, int] = {}  # By which thread.


class WorkerInfo(NamedTuple):
    """A worker, and where it listens."""

    name: str
    rank: int
    ip: str
    port: int


class Future(Generic[_T]):
    """The result of `rpc_async`."""

    def __init__(self, reply: _core.Reply, to: str, /) -> None:
        self._reply = reply
        self._to = to
        self._results: list[_T] = []

    def wait(self) -> _T:
        """Returns what the function returned, or raises as `rpc_sync` does."""
        if not self._results:
            self._results.append(_unpack_result(self._reply.wait(), self._to))
        return self._results[0]


def init_rpc(
    name: str,
    rank: int | None = None,
    world_size: int | None = None,
    master_endpoint: str | None = None,
) -> None:
    """Makes this process the worker `name`, and returns when all workers are serving.

    The defaults come from PADDLE_TRAINER_ID, PADDLE_TRAINERS_NUM and PADDLE_MASTER_ENDPOINT, or
    from Slurm, torchrun or Open MPI. Rank 0 listens at `master_endpoint`, which is "HOST:PORT".
    """
    _arguments.instance("name", name, str)
    if rank is not None:
        rank = _arguments.whole_number("rank", rank, 0, _arguments.MAX_COUNT)
    if world_size is not None:
        world_size = _arguments.whole_number("world_size", world_size, 1, _arguments.MAX_COUNT)
    if master_endpoint is not None:
        _arguments.instance("master_endpoint", master_endpoint, str)
    _worker.join(
        lambda: _core.Worker(name, rank, world_size, master_endpoint, _run),
        "Call shutdown() first.",
    )


def shutdown() -> None:
    """Goes on serving until all workers have called this and no call is in flight.

    Even if it raises, the process has then left the job, and may call `init_rpc` again.
    """
    if hasattr(_this_thread, "runs_calls"):
        raise _errors.StateError("a remote call cannot shut down the worker that runs it")
    worker = _worker.get()
    if _shutting_down.setdefault(worker, threading.get_ident()) != threading.get_ident():
        raise _errors.StateError("another thread is shutting this worker down")
    try:
        worker.shutdown()
    finally:
        _worker.take()
        worker.close()
        del _shutting_down[worker]


def rpc_sync(
    to: str,
    fn: Callable[..., _T],
    args: Iterable[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: float | None = -1,
) -> _T:
    """Runs `fn(*args, **kwargs)` on the worker named `to`, and returns its result.

    What it raises is raised here, with the remote traceback as its cause. After `timeout` seconds,
    if that is above 0, this raises a TimeoutError; the function is not stopped. If the worker is
    dead or frozen, it raises a ConnectionError.
    """
    frames = _pack_call(to, fn, args, kwargs)
    reply = _worker.get().call(to, frames, _arguments.time_limit(timeout))
    return cast("_T", _unpack_result(reply, to))


def rpc_async(
    to: str,
    fn: Callable[..., _T],
    args: Iterable[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    timeout: float | None = -1,
) -> Future[_T]:
    """Starts what `rpc_sync` does. The arguments may be changed as soon as this returns."""
    frames = _pack_call(to, fn, args, kwargs)
    return Future(_worker.get().call_async(to, frames, _arguments.time_limit(timeout)), to)


def get_worker_info(name: str) -> WorkerInfo:
    """The worker that has `name`."""
    return WorkerInfo(*_worker.get().find(_arguments.instance("name", name, str)))


def get_all_worker_infos() -> list[WorkerInfo]:
    """All workers, in rank order."""
    return [WorkerInfo(*fields) for fields in _worker.get().all()]


def get_current_worker_info() -> WorkerInfo:
    """This worker."""
    return WorkerInfo(*_worker.get().own())


def _pack_call(
    to: str, fn: Callable[..., object], args: Iterable[Any] | None, kwargs: Mapping[str, Any] | None
) -> _wire.Frames:
    _arguments.instance("to, a worker's name,", to, str)
    if not callable(fn):
        raise _errors.BadTypeError(f"fn must be a function, not {type(fn).__name__}")
    if type(args) is not tuple:
        # args=(array) is not a tuple, and would pass the array's rows.
        is_one_value = isinstance(args, str | bytes) or hasattr(args, "shape")
        if is_one_value or not (args is None or isinstance(args, Iterable)):
            raise _errors.BadTypeError(
                f"args must be a tuple, as in (x,), not {type(args).__name__}"
            )
        args = () if args is None else tuple(args)
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise _errors.BadTypeError(f"kwargs must be a dict, not {type(kwargs).__name__}")
    call = (fn, args, dict(kwargs) if kwargs else {})
    return _wire.pack(call, "the function or an argument")


def _unpack_result(frames: list[_core.Frame], to: str) -> Any:
    return _wire.unpack_result(frames, f'worker "{to}"')


def _run(frames: list[_core.Frame]) -> _wire.Frames:
    _this_thread.runs_calls = True
    try:
        fn, args, kwargs = _wire.unpack(frames, "the function or an argument")
        result = fn(*args, **kwargs)
        return _wire.pack_result(result, f"the result of {getattr(fn, '__name__', 'the call')}")
    except BaseException as error:
        return _wire.pack_failure(error)
