"""Which model a table belongs to, so that no other trains on from it by accident."""

import contextlib
import enum
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from parashard import _connecting, _core
from parashard._checkpoint import _preloaded
from parashard._client import Client
from parashard._cluster import _process_group, _whole_tables
from parashard._cluster._connection import Connection
from parashard._errors import StateError
from parashard._tables import SparseTable
from parashard.torch import _row_state
from parashard.torch._embedding._base_layer import BaseLayer

# The rows that are looked at to tell a trained table from one that has only been assigned.
_SAMPLE = 256


class Owners:
    """The layers that have last trained or loaded a table's rows in this process.

    Models that have loaded the same rows all own them, until one of them changes the rows.
    """

    def __init__(self) -> None:
        # The layers of one model have the same object as their value.
        self.layers = weakref.WeakKeyDictionary[BaseLayer, object]()
        self.have_stepped = False

    def join(self, layers: Sequence[BaseLayer], model: object) -> None:
        """Makes them one model, with those that were loaded or stepped together with any."""
        known = {id(self.layers[one]) for one in layers if one in self.layers}
        rest = [one for one, its in self.layers.items() if id(its) in known]
        self.layers.update(dict.fromkeys([*layers, *rest], model))

    def outside(self, model: object) -> list[BaseLayer]:
        # No model comes to a matrix's table by its name, so the layers on one are tied on purpose.
        layers = self.layers.items()
        return [one for one, its in layers if its is not model and one.num_embeddings is None]

    def displace(self, layers: Sequence[BaseLayer]) -> None:
        """They can no longer be called, as the rows are no longer theirs."""
        for layer in layers:
            layer._is_displaced = True
            del self.layers[layer]


class DenseOwner(NamedTuple):
    """A model of this process that has had a dense table."""

    first_parameter: Callable[[], object]  # A weak reference.
    tables: Collection[str]


# For each client, by the dense table's name.
dense_owners = weakref.WeakKeyDictionary[Connection, dict[str, DenseOwner]]()


class _Claims:
    """The owners of a client's tables, by name. A load of all tables outdates them."""

    def __init__(self) -> None:
        self.owners: dict[str, Owners] = {}
        self.loads = 0


_claims = weakref.WeakKeyDictionary[Connection, _Claims]()


def _owners_on(connection: Connection) -> dict[str, Owners]:
    claims = _claims.get(connection) or _claims.setdefault(connection, _Claims())
    if claims.loads != connection.loads:
        claims.owners, claims.loads = {}, connection.loads
    return claims.owners


def change_on_first_trainer(table: SparseTable, change: Callable[[], None]) -> None:
    """All trainers call this. Only trainer 0 makes the change, as they share the table."""
    table._connection.check_no_pass("set a layer's weight")
    connection = table._connection
    connection.before_change()
    connection.trainers().leave_to_first(f"set the weight of {table.name!r}", change)
    connection.generation += 1


def is_owned_by(layers: Iterable[BaseLayer]) -> bool:
    return any((owners := _owners_of(one)) and one in owners.layers for one in layers)


def _owners_of(layer: BaseLayer) -> Owners | None:
    return _owners_on(layer._table._connection).get(layer._table.name)


def _by_table(layers: Iterable[BaseLayer]) -> dict[str, list[BaseLayer]]:
    grouped: dict[str, list[BaseLayer]] = {}
    for layer in layers:
        grouped.setdefault(layer._table.name, []).append(layer)
    return grouped


def note_loaded(layers: Iterable[BaseLayer], model: object = None) -> None:
    """If a model's layers come one at a time, they come with the same `model`."""
    for name, own in _by_table(layers).items():
        owners = _owners_on(own[0]._table._connection).setdefault(name, Owners())
        owners.join(own, object() if model is None else model)
        owners.have_stepped = False
        for layer in own:
            layer._is_displaced = False


@contextlib.contextmanager
def loading(layers: Sequence[BaseLayer], model: object = None) -> Iterator[None]:
    """Around a load of their rows. If it changes those, it displaces the models that had them."""
    model = object() if model is None else model
    shared = []
    for own in _by_table(layers).values():
        if owners := _owners_of(own[0]):
            known = {id(model)} | {id(owners.layers[one]) for one in own if one in owners.layers}
            others = [one for one in owners.outside(model) if id(owners.layers[one]) not in known]
            shared.append((own[0]._table, owners, others, others and _rows_now(own[0]._table)))
    yield
    for table, owners, others, before in shared:
        # A load of all tables has forgotten their owners.
        _owners_on(table._connection)[table.name] = owners
        after = before and _rows_now(table)
        is_same = after and all(map(torch.equal, before, after))
        if others and not is_same and not table._connection.core().are_followers():
            owners.displace(others)
    note_loaded(layers, model)


def _rows_now(table: SparseTable) -> list[Any]:
    """Its entries in a state dict, or nothing if they cannot be read."""
    core = table._connection.core()
    if table._connection.open_pass or core.are_followers() or _core.is_half_written(core):
        return []
    rows = table._connection.describe().get(table.name)
    fits = rows is not None and _row_state.fits(table, rows)
    return list(_row_state.state_of(table).values()) if fits else []


def note_reset(layer: BaseLayer) -> None:
    """Displaces the other models that had the rows."""
    if owners := _owners_of(layer):
        owners.displace(owners.outside(owners.layers.get(layer)))
    if owners and layer not in owners.layers:
        del _owners_on(layer._table._connection)[layer._table.name]
        # Its dense table is free too, so that a later process finds the one that suits the rows.
        dense = dense_owners.get(layer._table._connection, {})
        for name in [name for name, owner in dense.items() if layer._table.name in owner.tables]:
            del dense[name]
    layer._table._connection.vouched.add(layer._table.name)
    layer._is_displaced = False


def find_trained(connection: Connection, names: Iterable[str]) -> set[str]:
    """Those of the tables whose rows have been pushed to."""
    core, sizes = connection.core(), connection.describe()
    if not (filled := [name for name in names if sizes.get(name)]) or core.are_followers():
        return set()
    traffic = core.traffic()

    def is_trained(name: str) -> bool:
        _, pushed, _, written_back = traffic[name]
        if pushed or written_back or _core.is_half_written(core):
            return True
        # The servers count pushes only since their start.
        keys = _whole_tables.list_keys(connection, name, _SAMPLE)
        rows = _whole_tables.fetch(connection, connection.specs[name], keys)
        return bool(rows[:, _whole_tables.SHOWS].any())

    return set(filter(is_trained, filled))


def find_inherited(tables: Collection[SparseTable]) -> set[str]:
    """The tables that another process has trained, possibly for another model.

    Servers that were started from a checkpoint are taken to hold this model.
    """
    unknown = {table.name: table for table in tables if _is_unknown(table)}
    if not unknown or _preloaded.latest_version(connection := next(iter(tables))._connection):
        return set()
    return find_trained(connection, unknown)


class DenseStart(enum.Enum):
    """What a model in async or geo mode does about a dense table that the servers have."""

    RESUME = enum.auto()
    OVERWRITE = enum.auto()
    # The rows are still another model's, which must stay whole in case the step is refused.
    OVERWRITE_LATER = enum.auto()
    # The model changes no rows, so the one that has the dense table may still be in use.
    TAKE_ANOTHER = enum.auto()


def find_dense_start(
    client: Client, layers: Sequence[BaseLayer], inherited: set[str]
) -> DenseStart:
    """The dense parameters go on from the servers' only if the rows do so on purpose."""
    connection = client._connection
    is_preloaded = bool(_preloaded.latest_version(connection))
    if not (learning := _learning(layers)):
        # Attaching by name is also how a new model takes rows that it only reads.
        resumes = any(one._table._asked.spec and one._table._asked.resumes for one in layers)
        return DenseStart.RESUME if resumes or is_preloaded else DenseStart.TAKE_ANOTHER
    names = {layer._table.name for layer in learning}
    if are_foreign(layers, inherited):
        return DenseStart.OVERWRITE_LATER
    if is_owned_by(learning):
        return DenseStart.OVERWRITE
    if is_preloaded and not names & connection.vouched:
        return DenseStart.RESUME
    resumes = all(layer._table._asked.resumes for layer in learning)
    return (
        DenseStart.RESUME if resumes and find_trained(connection, names) else DenseStart.OVERWRITE
    )


def are_foreign(layers: Sequence[BaseLayer], inherited: set[str]) -> bool:
    """Whether a layer that learns still has the rows that another process has trained."""
    return any(
        one._table.name in inherited and _is_unknown(one._table) for one in _learning(layers)
    )


def _learning(layers: Sequence[BaseLayer]) -> list[BaseLayer]:
    return [layer for layer in layers if layer._learns and layer.weight.requires_grad]


def _is_unknown(table: SparseTable) -> bool:
    connection = table._connection
    return not (
        table._asked.resumes
        or table.name in _owners_on(connection)
        or table.name in connection.vouched
    )


def claim(own: Sequence[BaseLayer], inherited: set[str]) -> None:
    """Before each step, makes these layers their table's owners, or raises if another model is."""
    table, owners = own[0]._table, _owners_of(own[0])
    for layer in own:
        others = layer._transient.frozen_with
        if others and any(not (other in own or other._is_displaced) for other in others):
            raise StateError(
                f"the weight of the table {table.name!r} has been frozen, but two models share it. "
                "Call requires_grad_ on this model's layer, to say whether that is to learn."
            )
    # An optimizer with no model also has the layers of earlier ones, which it does not call.
    called = {call.layer for call in own[0]._gradient.calls}
    used = [layer for layer in own if layer in called]
    if not used and owners is None:
        return
    used = used or list(own)
    if owners and owners.have_stepped and all(layer in owners.layers for layer in used):
        return
    is_foreign = owners is not None or (_is_unknown(table) and table.name in inherited)
    if is_foreign and not is_owned_by(used) and not any(one._table._asked.resumes for one in used):
        raise StateError(
            f"the rows of the table {table.name!r} are another model's, which has trained or "
            "loaded them. Give this model a table of another name, or call its layer's "
            "reset_parameters() to drop the rows. To go on from them, load their checkpoint, or "
            "pass resume=True to sparse_table."
        )
    owners, model = _owners_on(table._connection).setdefault(table.name, Owners()), object()
    # A model that resumes from one that has stepped shares the rows with that on purpose.
    owners.join([*own, *owners.layers] if owners.have_stepped else own, model)
    owners.displace(owners.outside(model))
    owners.have_stepped = True


def check_ranks(layers: Sequence[BaseLayer], trainers: int) -> None:
    """Ranks of PyTorch's that are not the trainers would each train rows of their own."""
    if not layers or (size := _process_group.size()) in (1, trainers):
        return
    connection, shared = layers[0]._table._connection, _connecting.shared()
    if connection.holds_copies:
        raise StateError(
            "this model is a copy, whose tables are each rank's own. Make the model anew, and "
            "give it the copy's state_dict()."
        )
    if not connection.is_local or (shared and shared._connection is connection):
        raise StateError(
            f"torch.distributed has {size} ranks, but this optimizer is one of {trainers}. Launch "
            "as many trainers as there are ranks, call parashard.connect() before making a "
            "Lightning Trainer, and make the optimizer after init_process_group."
        )
