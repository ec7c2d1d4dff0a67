"""The optimizer of a model that has tables."""

import contextlib
import functools
import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torch

from parashard import _connecting
from parashard._client import Client
from parashard._cluster import _trainers
from parashard._common import _arguments
from parashard._common._arrays import ArrayLike, as_floats
from parashard._errors import BadTypeError, BadValueError, Error, StateError
from parashard.torch import _row_state
from parashard.torch._embedding import _ownership
from parashard.torch._embedding._auto_prefetch import AutoPrefetcher
from parashard.torch._embedding._calls import LayerCall, split_clicks
from parashard.torch._embedding._lookups import Steps
from parashard.torch._embedding._ownership import DenseStart
from parashard.torch._forward_hooks import watch_inputs
from parashard.torch._gpu._device_pass import DevicePass, RepeatStepError, pass_on
from parashard.torch._optim import _wrapped
from parashard.torch._optim._dense_state import DensePart, decode
from parashard.torch._optim._rates import TableGroups
from parashard.torch._optim._rules import TableRules
from parashard.torch._optim._settings import Settings
from parashard.torch._optim._shared_dense import NO_NEW_GROUPS, SharedDense, name_table
from parashard.torch._sync._averaging import Intent, RoundResult, check_averageable
from parashard.torch._sync._synchronizer import Synchronizer
from parashard.torch._table_layer import TableLayer, layers_in
from parashard.torch._weight import dense_parameters


class DistributedOptimizer(torch.optim.Optimizer):
    """Steps a model's tables, by their own rules, and its dense parameters, by `dense_optimizer`.

    All trainers make theirs together, and start from the dense parameters of trainer 0.
    `dense_optimizer` may be None. A table with a rate of its own has a group in `param_groups`.
    Learning-rate schedulers work on either of the two optimizers, and reach the tables.

    - "sync": each step's gradients are averaged over the trainers, as in DDP.
    - "async": no trainer waits for another, and each step counts whole.
    - "geo": each trainer steps a copy of its own, and the copies are averaged every `k_steps`.
    """

    # A fused dense optimizer would unscale only its own gradients, so a GradScaler does all.
    _step_supports_amp_scaling = False

    def __init__(
        self,
        dense_optimizer: torch.optim.Optimizer | None,
        model: torch.nn.Module,
        mode: str = "sync",
        *,
        k_steps: int = Settings.k_steps,
    ) -> None:
        settings = Settings(
            _arguments.choice("mode", mode, ("sync", "async", "geo")),
            _arguments.whole_number("k_steps", k_steps, 1),
        )
        self._set_up(
            dense_optimizer, _arguments.instance("model", model, torch.nn.Module), settings
        )
        if not _trainers.is_server():
            self._start()

    # Optimizer.__init__ is not called: the wrapped one has the groups, the state and the hooks.
    def _set_up(
        self,
        wrapped: torch.optim.Optimizer | None,
        model: torch.nn.Module | None,
        settings: Settings,
    ) -> None:
        """Without a model, it takes all layers of the process."""
        _wrapped.check_kind(wrapped)
        self._wrapped = wrapped or torch.optim.SGD([{"params": []}], lr=0.0)
        self._has_dense_optimizer = wrapped is not None
        self._groups = TableGroups(self._wrapped)
        self._rules = TableRules(self._wrapped, self._groups)
        self._dense = DensePart(model, wrapped, self._groups)
        self._settings = settings
        self._has_started = False
        self._trainers = _trainers.ALONE
        self._steps: Steps | None = None
        self._prefetcher = AutoPrefetcher({})
        self._shared: SharedDense | None = None
        self._synchronizer: Synchronizer | None = None
        self._inherited: set[str] = set()  # The tables that another process had trained.
        # These run before the tables' gradients are taken.
        self._optimizer_step_pre_hooks = OrderedDict()
        self._take_layers()
        _wrapped.redirect(self._wrapped, self)

    def _take_layers(self) -> None:
        self._layers = layers_in(self._dense.model)
        client_of(self._layers)
        by_name: dict[str, list[TableLayer]] = {}
        for layer in self._layers:
            by_name.setdefault(layer.table.name, []).append(layer)
        self._layers_by_table = list(by_name.values())
        self._by_table = [layers[-1] for layers in by_name.values()]  # One layer for each table.
        for layer in self._layers:
            layer._transient.optimizers.add(self)
        self._take_groups()

    def _take_groups(self) -> None:
        self._rules.forget(self._groups.add([(one.table, one.weight) for one in self._by_table]))
        for layer in self._by_table:
            for other in layer._transient.optimizers:
                if isinstance(other, DistributedOptimizer) and other is not self:
                    self._delegate_to(other, layer.table.name)
                    other._delegate_to(self, layer.table.name)
        self._find_own_layers()

    def _delegate_to(self, other: "DistributedOptimizer", name: str) -> None:
        """Of two optimizers that divide a model, only one that was given a weight steps it."""
        if not self._has_dense_optimizer or self._groups.source_of(name):
            return
        own = set(map(id, self._dense.parameters()))
        if other._groups.source_of(name) and own.isdisjoint(map(id, other._dense.parameters())):
            self._groups.delegate(name)
            self._find_own_layers()

    def _find_own_layers(self) -> None:
        self._own_layers = {
            one for one in self._layers if one.table.name not in self._groups.delegated
        }

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """Those of the dense optimizer, and one for each table that has a rate of its own."""
        groups = self._groups.groups()
        return groups if self._has_dense_optimizer else groups[1:]

    @param_groups.setter
    def param_groups(self, groups: list[dict[str, Any]]) -> None:
        hidden = [] if self._has_dense_optimizer else self._wrapped.param_groups[:1]
        self._groups.replace([*hidden, *groups])
        self._after_new_groups()

    # Lightning looks for these two without calling __getattr__.
    @property
    def state(self) -> Any:  # type: ignore[override]
        return self._wrapped.state

    @property
    def defaults(self) -> dict[str, Any]:  # type: ignore[override]
        return self._wrapped.defaults

    def __getattr__(self, name: str) -> Any:
        if name == "_wrapped":
            raise AttributeError(name)
        if name == "minimize":
            raise AttributeError(
                "the optimizer has no minimize. Call loss.backward() and its step(), or leave both "
                "to fleet.train_from_dataset."
            )
        return getattr(self._wrapped, name)

    def __getstate__(self) -> dict[str, Any]:
        raise BadTypeError("a DistributedOptimizer cannot be copied. Use parashard.torch.save.")

    def __repr__(self) -> str:
        return f"DistributedOptimizer({self._dense.optimizer!r}, mode={self._settings.mode!r})"

    def _client(self) -> Client:
        return client_of(self._layers) or _connecting.connect()

    def _trains(self, model: torch.nn.Module) -> bool:
        if self._dense.model is not None:
            return self._dense.model is model
        own = {id(parameter) for parameter in self._dense.parameters()}
        given = {id(parameter) for parameter in dense_parameters(model)}
        return bool(own & given) if own or given else set(layers_in(model)) <= set(self._layers)

    def _start(self) -> None:
        if self._has_started:
            return
        self._take_layers()
        parameters = self._dense.parameters()
        if self._layers or parameters:
            self._start_with_peers(parameters)
        if self._dense.model is not None:
            watch_inputs(self._dense.model)
        self._has_started = True
        self._claim_layers()

    def _start_with_peers(self, parameters: list[torch.Tensor]) -> None:
        settings, client = self._settings, self._client()
        _connecting.join_process_group(client._connection)
        trainers = self._trainers = client._connection.trainers()
        _ownership.check_ranks(self._layers, self._trainers.count)
        is_sync = settings.mode == "sync"
        # Trainers that do not synchronize cannot tell another model's work from each other's.
        synchronizes = is_sync or trainers.count == 1 or not _trainers.is_test_mode()
        tables = [layer.table for layer in self._layers]
        if tables:
            # No trainer can take a step yet.
            client._connection.describe()
            self._groups.note_servers_rates()
            self._inherited = _ownership.find_inherited(tables) if synchronizes else set()
        name, how = "", DenseStart.RESUME
        if parameters and not is_sync:
            if synchronizes:
                how = _ownership.find_dense_start(client, self._layers, self._inherited)
            name, how = name_table(client, parameters, [table.name for table in tables], how)
        proposal = f"{secrets.randbits(62) + 1} {name} {how.name}".encode()
        if synchronizes:
            proposal = trainers.gather(f"start to train in {settings.mode} mode", proposal)[0]
        run_id, name, chosen = proposal.decode().split(" ")
        for layer in self._by_table if self._has_dense_optimizer else ():
            if layer.weight.requires_grad:
                self._rules.check_has_group(layer)
        self._rules.assign(self._by_table)
        if tables:
            start = functools.partial(settings.start_steps, trainers, int(run_id))
            self._steps = Steps(self, tables, start, settings.mode)
        if is_sync and trainers.count > 1:
            self._copy_dense_from(0)
            self._synchronizer = Synchronizer(trainers, int(run_id), self._dense, self._layers)
        elif parameters and not is_sync:
            k_steps = settings.k_steps if settings.mode == "geo" else None
            self._shared = SharedDense(self, client, name, parameters, trainers, k_steps)
            if synchronizes:
                self._shared.start(DenseStart[chosen])
        if not is_sync and trainers.count > 1:
            _wrapped.refuse_other_optimizers(self, self._dense.other_parameters())

    def _copy_dense_from(self, source: int) -> None:
        is_source = self._trainers.rank == source
        data = self._trainers.broadcast(self._dense.encode() if is_source else b"", source)
        if not is_source:
            state = decode(data)
            self._dense.check(state, f"trainer {source}")
            self._dense.restore(state)
            self._groups.load(state["table_groups"])

    def _claim_layers(self) -> None:
        """A layer's rows come through the optimizer that has last stepped it."""
        for layer in self._own_layers:
            if layer._transient.steps is not self._steps:
                layer.table._connection.flush_steps()
                layer._transient.steps, layer._transient.prefetcher = self._steps, self._prefetcher

    def _calls(self) -> list[LayerCall]:
        gradients = (layer._gradient for layer in self._by_table)
        return [call for one in gradients for call in one.calls if call.layer in self._own_layers]

    def _drop_row_gradients(self) -> None:
        for layer in self._by_table:
            if layer in self._own_layers:
                layer._gradient.clear(self._own_layers)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients of the dense parameters and of the tables."""
        self._drop_row_gradients()
        with self._groups.without_weights():
            type(self._wrapped).zero_grad(self._wrapped, set_to_none)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """As that of DDP: a backward pass inside leaves its gradients to be averaged later.

        The next one outside does that, or else the step.
        """
        return self._synchronizer.deferring() if self._synchronizer else contextlib.nullcontext()

    def step(self, clicks: ArrayLike = None, *, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        """Makes one push for all tables, and steps the dense optimizer.

        Each use of an id counts as a show. `clicks` has a number from 0 to 1 for each sample of the
        batch, which its ids count as clicks. If a table's gradient is not finite, this raises and
        changes nothing; in sync mode, on all trainers.

        `closure`, which may also come first, is called once before the step, and its result given.
        """
        if callable(clicks):
            clicks, closure = None, clicks
        self._start()
        self._claim_layers()
        with torch.enable_grad():
            loss = closure() if closure else None
        for hook in self._optimizer_step_pre_hooks.values():
            hook(self, (self, clicks), {})
        try:
            result = self._agree_on_step(clicks)
        finally:
            self._drop_row_gradients()
            self._prefetcher.restart(self._prefetcher.history())
        self._take_step(result, self._step_dense)
        if result.failed:
            raise BadValueError(
                f"this step is left out, as that of trainer {result.failed[0]} has failed"
            )
        if self._shared is not None:
            self._shared.after_step()
        return loss

    def _step_dense(self) -> None:
        with self._groups.without_weights():
            self._wrapped.step()

    def _pass(self) -> DevicePass | None:
        gpu = pass_on(self._layers[0].table._connection) if self._layers else None
        if gpu is not None and self._settings.mode != "sync":
            raise StateError(f'a pass needs the mode "sync", not "{self._settings.mode}"')
        return gpu

    def _agree_on_step(self, clicks: ArrayLike) -> RoundResult:
        """Checks the step, and waits until all trainers have come to it or run out of data."""
        changed_rates, is_first, needs_preparing = False, True, True
        while True:
            try:
                if is_first:
                    self._check_step()
                    changed_rates = self._groups.send(self._before_new_rates)
                if needs_preparing:
                    self._prepare_tables(clicks)
                if is_first and self._shared is not None:
                    self._shared.before_step(self._dense.parameters())
            except Error:
                self._fail_step()
                raise
            result = self._run_round(Intent.STEP, changed_rates=changed_rates)
            if min(result.intents) == Intent.STEP:
                return result
            # Summing the rows for another trainer changes who pushes them.
            is_first, needs_preparing = False, min(result.intents) == Intent.SUM_ROWS

    def _fail_step(self) -> None:
        """Makes all trainers skip the step."""
        while True:
            self._drop_row_gradients()
            if (
                min((result := self._run_round(Intent.STEP, has_failed=True)).intents)
                == Intent.STEP
            ):
                self._take_step(result)
                return

    def _check_step(self) -> None:
        _ownership.check_ranks(self._layers, self._trainers.count)
        for layers in self._layers_by_table:
            _ownership.claim(layers, self._inherited)
        self._rules.check_step(self._by_table, self._has_dense_optimizer)
        if self._synchronizer is not None:
            self._synchronizer.watch()
            check_averageable(self._synchronizer.parameters())
        elif any(layer._transient.ddp for layer in self._by_table) and self._trainers.count > 1:
            raise StateError(
                f'DistributedDataParallel needs the mode "sync", not "{self._settings.mode}"'
            )

    def _before_new_rates(self, rates: dict[str, float]) -> None:
        if self._steps is not None and self._pass() is None:
            self._steps.set_rates(rates)

    def _prepare_tables(self, clicks: ArrayLike) -> None:
        for layer in self._by_table:
            layer._gradient.scatter_sum()
        calls = self._calls()
        scale = 1 / self._trainers.count if self._synchronizer else 1
        if (gpu := self._pass()) is not None:
            shares = split_clicks(None if clicks is None else gpu.clicks(clicks), calls)
            gpu.prepare(list(zip(calls, shares, strict=True)), scale)
        elif self._steps is not None:
            labels = split_clicks(
                None if clicks is None else as_floats("clicks", clicks).ravel(), calls
            )
            self._steps.prepare(
                [call.to_push(own) for call, own in zip(calls, labels, strict=True)], scale
            )

    def _run_round(
        self, intent: Intent, has_failed: bool = False, changed_rates: bool = False
    ) -> RoundResult:
        if self._synchronizer is not None:
            return self._synchronizer.run_round(intent, has_failed, changed_rates)
        if (gpu := self._pass()) is not None:
            gpu.barrier()
        return RoundResult([intent], [0] * has_failed, changed_rates, [])

    def _take_step(
        self, result: RoundResult, dense_step: Callable[[], object] = lambda: None
    ) -> None:
        """Applies the step, unless it has failed on any trainer."""
        gpu = self._pass()
        if result.failed:
            if gpu is not None:
                gpu.skip()
        elif gpu is not None:
            if result.changed_rates and result.intents[0] == Intent.JOIN:
                # A pass takes the rates of trainer 0, whose scheduler has stopped.
                self._client()._connection.describe()
                gpu.barrier()
            gpu.update(dense_step, _wrapped.is_plain(self._wrapped))
        else:
            if self._steps is not None:
                self._steps.update()
            dense_step()

    @contextlib.contextmanager
    def join(self) -> Iterator[None]:
        """Lets trainers run out of data at different times. All must enter it.

        It ends when all have, and they then hold the same dense parameters.
        """
        self._start()
        yield
        if self._synchronizer is not None:
            self._shadow_active_trainers()
            self._copy_dense_from(self._synchronizer.last_active)
        self._flush()
        if self._shared is not None and not _ownership.are_foreign(self._layers, self._inherited):
            self._shared.take_over()
        if self._synchronizer is None:
            self._trainers.gather("run out of data")
        if self._shared is not None and not self._shared.is_foreign:
            self._shared.download()
            self._trainers.gather("download the dense parameters")

    def _shadow_active_trainers(self) -> None:
        """Takes empty steps while other trainers have data, as DDP's `join` does."""
        changed_rates = False
        while True:
            self._drop_row_gradients()
            self._prepare_tables(None)
            with contextlib.suppress(RepeatStepError):
                result = self._run_round(Intent.JOIN)
                changed_rates |= result.changed_rates
                if not result.active():
                    break
                if min(result.intents) == Intent.STEP:
                    self._take_step(result)
        if changed_rates:
            self._client()._connection.describe()
            self._groups.note_servers_rates()

    def _flush(self) -> None:
        for writer in (self._steps, self._shared):
            if writer is not None:
                writer.flush()

    def state_dict(self) -> dict[str, Any]:
        """That of the dense optimizer, with the tables' groups and the state of their rows."""
        tables = [_row_state.optimizer_state_of(layer.table) for layer in self._by_table]
        own = {"table_groups": self._groups.state(), "tables": tables}
        return _wrapped.state_of(self._wrapped) | own

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also takes that of a dense optimizer alone, and then leaves the tables as they are."""
        self._start()
        dense = dict(state_dict)
        groups, tables = dense.pop("table_groups", None), dense.pop("tables", None)
        if tables is not None and len(tables) != len(self._by_table):
            raise BadValueError(
                f"the state dict has {len(tables)} tables, not {len(self._by_table)}"
            )
        states = list(zip(self._by_table, tables or (), strict=False))
        for layer, state in states:
            _row_state.check_optimizer_state(layer.table, state)
        _wrapped.load_state(self._wrapped, dense)
        self._groups.load(groups, keeps=lambda _: groups is None)
        for layer, state in states:
            _row_state.load_optimizer_state(layer.table, state)
            if layer in self._own_layers:
                layer.table._asked.stepped_by = self._rules.name

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds to the dense optimizer. Only in sync mode, with the same values everywhere."""
        if self._has_started and self._settings.mode != "sync":
            raise StateError(NO_NEW_GROUPS)
        self._add_group(param_group)

    def _add_group(self, param_group: dict[str, Any]) -> None:
        type(self._wrapped).add_param_group(self._wrapped, param_group)
        self._dense.optimizer = self._wrapped
        self._after_new_groups()

    def _after_new_groups(self) -> None:
        self._take_groups()
        if self._has_started:
            self._rules.assign(self._by_table)
        if self._synchronizer is not None:
            self._synchronizer.watch()


def client_of(layers: list[TableLayer]) -> Client | None:
    if len({layer.table._connection for layer in layers}) > 1:
        raise BadValueError("all tables of a model must come from one client")
    client = layers[0].table._client if layers else None
    assert isinstance(client, Client | None)
    return client
