"""Collective operations. All work in place, and do nothing in a process outside their group.

With `sync_op=False` each returns at once. Those of one group run in the order they were called.
"""

import enum
from collections.abc import Callable, Sequence

from parashard._collectives._groups import Group, world
from parashard._collectives._tasks import Operands, Task
from parashard._collectives._tensors import Tensor, current_stream, empty_like, view_of
from parashard._common import _arguments
from parashard._errors import BadTypeError, Error


class ReduceOp(enum.IntEnum):
    """How values are combined. The average of integers is rounded toward zero."""

    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Gives all ranks the tensor of the global rank `src`."""

    def choose(operands: Operands) -> None:
        (operands.read if _is_own(src) else operands.write)(tensor)

    return _run("broadcast", choose, group, sync_op, src)


def reduce(
    tensor: Tensor,
    dst: int,
    op: ReduceOp = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combines all ranks' tensors into that of the global rank `dst`, and changes no other."""

    def choose(operands: Operands) -> None:
        operands.read(tensor)
        if _is_own(dst):
            operands.write(tensor)

    return _run("reduce", choose, group, sync_op, dst, op)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Gives every rank the combination of all ranks' tensors: in host memory, in rank order."""

    def choose(operands: Operands) -> None:
        operands.read(tensor)
        operands.write(tensor)

    return _run("all_reduce", choose, group, sync_op, op=op)


def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Gives each rank its entry of the `tensor_list` of the global rank `src`."""

    def choose(operands: Operands) -> None:
        if _is_own(src):
            _each("tensor_list", tensor_list, operands.read)
        operands.write(tensor)

    return _run("scatter", choose, group, sync_op, src)


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Puts every rank's tensor in `tensor_list`. An empty list is filled with new tensors."""
    made: list[Tensor] = []

    def choose(operands: Operands) -> None:
        operands.read(tensor)
        if _is_empty_list(tensor_list):
            made.extend(empty_like(tensor) for _ in (group or world.get().all).ranks)
        _each("tensor_list", made or tensor_list, operands.write)

    task = _run("all_gather", choose, group, sync_op)
    if made:
        tensor_list.extend(made)
    return task


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combines entry r of all ranks' lists into the `tensor` of the group's rank r."""

    def choose(operands: Operands) -> None:
        _each("tensor_list", tensor_list, operands.read)
        operands.write(tensor)

    return _run("reduce_scatter", choose, group, sync_op, op=op)


def alltoall(
    *,
    in_tensor_list: Sequence[Tensor],
    out_tensor_list: list[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Sends entry r of `in_tensor_list` to the group's rank r, and gets the other's from it.

    Shapes may differ if `out_tensor_list` has the ones that will come. An empty one is filled with
    new tensors, shaped as those that are sent.
    """
    made: list[Tensor] = []

    def choose(operands: Operands) -> None:
        _each("in_tensor_list", in_tensor_list, operands.read)
        if _is_empty_list(out_tensor_list):
            made.extend(map(empty_like, in_tensor_list))
        _each("out_tensor_list", made or out_tensor_list, operands.write)

    task = _run("alltoall", choose, group, sync_op)
    if made:
        out_tensor_list.extend(made)
    return task


def send(tensor: Tensor, dst: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Sends to the global rank `dst`. It completes only once that has called `recv`."""
    return _run("send", lambda operands: operands.read(tensor), group, sync_op, dst)


def recv(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Takes the next tensor that the global rank `src` sends here."""
    return _run("recv", lambda operands: operands.write(tensor), group, sync_op, src)


def barrier(group: Group | None = None) -> None:
    """Waits until all ranks of the group have come here."""
    _run("barrier", lambda _: None, group, sync_op=True)


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Waits for this process's unfinished operations on `tensor`, in any group. It is no barrier.

    For a CUDA tensor those run on communication streams. With `use_calc_stream`, this also waits
    for the work in PyTorch's current stream.
    """
    current = world.get()
    if group is None or _arguments.instance("group", group, Group).rank >= 0:
        view = view_of(tensor)
        current.pending.wait_for_users(view)
        if use_calc_stream and (gpu := view.gpu()) is not None:
            current_stream(gpu).synchronize()


def _is_own(rank: int) -> bool:
    return rank == world.get().all.rank


def _is_empty_list(tensors: object) -> bool:
    return isinstance(tensors, list) and not tensors


def _each(name: str, tensors: Sequence[Tensor] | None, use: Callable[[Tensor], None]) -> None:
    if not isinstance(tensors, list | tuple):
        raise BadTypeError(f"{name} must be a list of tensors, not {type(tensors).__name__}")
    for tensor in tensors:
        use(tensor)


def _name_of(op: ReduceOp) -> str:
    try:
        return ReduceOp(op).name
    except ValueError:
        raise BadTypeError(f"op must be a ReduceOp, not {op!r}") from None


def _run(
    kind: str,
    choose: Callable[[Operands], None],
    group: Group | None,
    sync_op: bool,
    peer: int = 0,
    op: ReduceOp = ReduceOp.SUM,
) -> Task:
    current = world.get()
    group = current.all if group is None else _arguments.instance("group", group, Group)
    if group.rank < 0:
        return Task()
    operands = Operands(current.pending)
    try:
        peer = _arguments.whole_number("the rank", peer)
        op_name = _name_of(op)
        choose(operands)
        if operands.gpu is not None:
            current.gpu.open(operands.gpu)
    except Error as error:
        current.report_error(group, kind, error)
        raise type(error)(f"{kind}: {error}") from None
    inputs, outputs = operands.inputs, operands.outputs
    if operands.gpu is None:
        started = current.core.start(group.id, kind, inputs, outputs, peer, op_name, "")
    else:
        started = current.gpu.start(group.id, kind, inputs, outputs, peer, op_name)
    task = Task(started, operands)
    if not sync_op and not started.is_completed():
        current.pending.add(task, kind)
        return task
    try:
        task.wait()
    except BaseException:
        current.pending.add(task, kind)  # After Ctrl-C, it goes on.
        raise
    current.pending.copy_back()
    return task
