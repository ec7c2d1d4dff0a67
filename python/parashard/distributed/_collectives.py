"""The public collective operations. `ReduceOp` is pickled under this module's name."""

from parashard._collectives._operations import (
    ReduceOp,
    all_gather,
    all_reduce,
    alltoall,
    barrier,
    broadcast,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    send,
    wait,
)
from parashard._common import _exports

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "alltoall",
    "barrier",
    "broadcast",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send",
    "wait",
]

_exports.adopt_classes(__name__)
