"""Speculative prefetching, which lets one lookup serve all of a batch's calls of layers.

A model's calls, and the places of their ids among its inputs, are recorded for each batch. The
first call on the next batch reads all calls' ids from those places, and pulls their rows together
with its own. A later call takes its rows only if its ids equal the guess, and otherwise makes a
lookup of its own. So a wrong guess costs time, and changes no result.
"""

import sys
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple, Protocol

import torch

from parashard._common._arrays import Keys
from parashard._tables import SparseTable
from parashard.torch._embedding._id_sources import Inputs, Source
from parashard.torch._embedding._lookups import Feature, Ids, Lookup, Prefetched, Route

# A loop that never ends a batch must not make the record grow without bound.
_MAX_CALLS = 4096
# The most calls whose own ids are kept, for those of later calls to be found beside them.
_MAX_CALL_INPUTS = 64
# A lookup takes no more guesses once their rows have this size. The next one takes the others.
_MAX_GUESSED_BYTES = 256 << 20
# A call's ids are searched for at each of its first misses in a row, and then only now and again.
_FIRST_SEARCHES, _SEARCH_PERIOD = 4, 64


class Layer(Protocol):
    """What guessing needs of a layer."""

    _table: SparseTable

    def _route(self) -> Route: ...

    def _has_prefetches(self, route: Route) -> bool: ...


# A layer, and how often it has been called on the batch before.
Call = tuple[weakref.ref[Layer], int]


class Record(NamedTuple):
    source: Source | None = None
    misses: int = 0  # On how many batches in a row the source was unknown or wrong.


History = Mapping[Call, Record]


class AutoPrefetcher:
    """Serves the calls on one batch. Its guesses end with it, so they reach no later batch."""

    def __init__(self, expected: History) -> None:
        self.restart(expected)

    def restart(self, expected: History) -> None:
        self._expected = expected
        self._made: dict[Call, Record] = {}
        self._waiting = {call: one.source for call, one in expected.items() if one.source}
        self._guesses: dict[Call, Prefetched] = {}
        self._inputs = Inputs()
        self._call_inputs = 0
        self._counts: dict[Hashable, int] = {}

    def history(self) -> History:
        """What to expect of the next batch."""
        return self._made or self._expected

    def is_full(self) -> bool:
        return len(self._made) >= _MAX_CALLS or len(self._counts) >= 2 * _MAX_CALLS

    def add_inputs(self, module: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Takes the arguments of a call of the model, or of a module inside it."""
        name = self._numbered(id(module))
        for key, value in (*enumerate(args), *kwargs.items()):
            self._inputs.add((name, key), value)

    def note_prefetched(self, layer: Layer) -> None:
        """Takes the place of `look_up` for a call whose rows have been asked for already."""
        call = self._start_call(layer)
        self._made[call] = self._expected.get(call, Record())

    def look_up(self, layer: Layer, given: Any, keys: Keys, route: Route) -> Prefetched:
        """Returns the lookup that has the rows of `keys`, which the layer has got as `given`."""
        call = self._start_call(layer)
        source, misses = self._expected.get(call) or Record()
        step = route.step()
        guess = self._guesses.pop(call, None)
        if guess is not None and guess.step == step and guess.serves(layer._table, keys, route):
            self._made[call] = Record(source)
            return guess
        own = Ids(keys.flatten())
        self._made[call] = record = self._locate(given, own, source, misses)
        if record.source is None and self._call_inputs < _MAX_CALL_INPUTS:
            self._call_inputs += 1
            self._inputs.add(call, given if type(given) is torch.Tensor else own.keys)
        guessed = dict(self._guess(route, {record.source: own} if record.source else {}))
        lookup = Lookup([Feature(layer._table, own), *guessed.values()], route)
        for index, later in enumerate(guessed, 1):
            self._guesses[later] = Prefetched(lookup, index, step)
        return Prefetched(lookup, 0, step)

    def expected_ids(self) -> Iterator[tuple[Any, Keys]]:
        """The layers of the expected calls whose ids are among the inputs, with those ids."""
        for (reference, _), source in self._waiting.items():
            if (layer := reference()) is not None and (
                ids := self._inputs.read(source)
            ) is not None:
                yield layer, ids

    def _numbered(self, key: Any) -> tuple[Any, int]:
        count = self._counts.get(key, 0)
        self._counts[key] = count + 1
        return key, count

    def _start_call(self, layer: Layer) -> Call:
        call = self._numbered(weakref.ref(layer))
        self._waiting.pop(call, None)
        return call

    def _locate(self, given: Any, own: Ids, source: Source | None, misses: int) -> Record:
        if source and (there := self._inputs.read(source)) is not None and own.equals(there):
            return Record(source)
        searches = misses < _FIRST_SEARCHES or misses % _SEARCH_PERIOD == 0
        return Record(self._inputs.find(given, own.keys) if searches else None, misses + 1)

    def _guess(self, route: Route, known: dict[Source, Ids]) -> Iterator[tuple[Call, Feature]]:
        """The calls to come that can share a lookup on `route`, and whose ids can be read now."""
        size = 0
        for call, source in list(self._waiting.items()):
            layer = call[0]()
            if layer is None or layer._route() != route or layer._has_prefetches(route):
                continue
            if (ids := known.get(source)) is None:
                if (keys := self._inputs.read(source)) is None:
                    continue
                ids = known[source] = Ids(keys)
            size += 4 * ids.keys.size * layer._table.dim
            if size > _MAX_GUESSED_BYTES:
                return
            self._waiting.pop(call, None)
            yield call, Feature(layer._table, ids)


class _Running(threading.local):
    """The outermost module that this thread is calling, of those that report their calls."""

    module: object = None
    call: FrameType | None = None  # The frame that has run its hooks, and runs its forward.
    prefetcher: AutoPrefetcher | None = None


_running = _Running()
_histories = weakref.WeakKeyDictionary[object, History]()


def begin_forward(
    module: object, args: tuple[Any, ...], kwargs: dict[str, Any], call: FrameType
) -> None:
    """A batch is one call of the outermost module. Those inside it only add their inputs."""
    prefetcher = _of_running_module()
    if prefetcher is None or prefetcher.is_full():
        prefetcher = AutoPrefetcher(_histories.get(module, {}))
        _running.module, _running.call, _running.prefetcher = module, call, prefetcher
    prefetcher.add_inputs(module, args, kwargs)


def end_forward(module: object) -> None:
    if _running.module is module and _running.prefetcher is not None:
        _histories[module] = _running.prefetcher.history()
        _running.module = _running.call = _running.prefetcher = None


def _of_running_module() -> AutoPrefetcher | None:
    """An interrupt skips the hook that ends a call, so the call must still be on the stack."""
    # Not its own frame, which would then refer to itself and keep all callers alive.
    frame: FrameType | None = sys._getframe(1)
    while _running.call is not None and frame is not _running.call:
        if frame is None:
            _running.module = _running.call = _running.prefetcher = None
        else:
            frame = frame.f_back
    return _running.prefetcher


def current(of_step: AutoPrefetcher | None) -> AutoPrefetcher | None:
    """That of the running module. Outside any, a batch is all calls of one training step."""
    if (prefetcher := _of_running_module()) is not None:
        return None if prefetcher.is_full() else prefetcher
    if of_step is not None and of_step.is_full():
        of_step.restart({})
    return of_step


def expected_ids(module: object, *args: Any) -> Iterator[tuple[Any, Keys]]:
    """Guesses the layers and the ids of a later call of `module` with these arguments."""
    prefetcher = AutoPrefetcher(_histories.get(module, {}))
    prefetcher.add_inputs(module, args, {})
    return prefetcher.expected_ids()
