"""The keys of a dataset's next pass on a device, which are found in the background."""

from collections.abc import Hashable
from typing import NamedTuple

from parashard import _core
from parashard.distributed._slots import Layout


class Shape(NamedTuple):
    """Which slots give which tables their keys, and in how much memory."""

    core: _core.PassShape
    slots: list[str]  # All sparse ones of the dataset.
    identity: Hashable


class Keys(NamedTuple):
    identity: Hashable  # Of their shape.
    plan: _core.AsyncWorkingSet


# The shape of the process's latest GPU pass, which the next will probably have too.
_latest: list[Shape] = []


def find_ahead(loading: _core.Loader, layout: Layout) -> Keys | None:
    if not _latest or _latest[0].slots != layout.sparse_names():
        return None
    return Keys(_latest[0].identity, _latest[0].core.plan_ahead(loading))


def find(samples: _core.Samples, shape: Shape, known: Keys | None) -> Keys:
    """`known` is what has been found for these samples, in any order."""
    _latest[:] = [shape]
    if known is not None and known.identity == shape.identity:
        return known
    return Keys(shape.identity, shape.core.plan(samples))
