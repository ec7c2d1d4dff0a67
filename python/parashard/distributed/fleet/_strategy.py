"""The settings of a job."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from parashard._common import _arguments
from parashard._errors import BadTypeError

_DEFAULTS = {
    "k_steps": 0,
    "launch_barrier": True,
    "use_ps_gpu": False,
    "device": "auto",
    "gpu_memory": None,
    "send_queue_size": 16,
    "max_merge_var_num": 1,
}
_IGNORED = (
    "independent_recv_thread",
    "min_send_grad_num_before_recv",
    "thread_pool_size",
    "send_wait_times",
    "runtime_split_send_recv",
)


class DistributedStrategy:
    """Sync training; with `a_sync`, async; and with `a_sync_configs["k_steps"]` above 0 too, geo.

    The other keys of `a_sync_configs`: `launch_barrier`, whether `init_worker` waits for the
    servers; and for async, `send_queue_size`, how many steps may wait to be sent, and
    `max_merge_var_num`, how many of those one push may sum. With `use_ps_gpu`, steps are
    sync and a pass's rows are on the `device`, "auto", "cuda" or "cpu", in at most `gpu_memory`.
    """

    __slots__ = ("_configs", "a_sync")

    def __init__(self) -> None:
        self.a_sync = False
        self._configs: dict[str, Any] = dict(_DEFAULTS)

    # Hidden from type checkers, which would then allow any name.
    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            if type(self) is DistributedStrategy and not hasattr(DistributedStrategy, name):
                raise AttributeError(
                    f"a strategy has no {name!r}, only 'a_sync' and 'a_sync_configs'. A table's "
                    "settings are arguments of sparse_table."
                )
            super().__setattr__(name, value)

    @property
    def a_sync_configs(self) -> dict[str, Any]:
        """Assigning a dict changes the keys that it has, and leaves the rest."""
        return self._configs

    @a_sync_configs.setter
    def a_sync_configs(self, configs: Mapping[str, Any]) -> None:
        if not isinstance(configs, Mapping):
            raise BadTypeError(f"a_sync_configs must be a dict, not {type(configs).__name__}")
        self._configs = _checked({**self._configs, **configs})

    def _resolve(self) -> tuple[str, dict[str, Any]]:
        """Returns the mode and the configs, which may have been changed in place."""
        if self.a_sync not in (True, False):
            raise BadTypeError(f"a_sync must be True or False, not {self.a_sync!r}")
        configs = self._configs = _checked({**_DEFAULTS, **self._configs})
        if configs["use_ps_gpu"] or not self.a_sync:
            return "sync", configs
        return "geo" if configs["k_steps"] > 0 else "async", configs

    def __repr__(self) -> str:
        return f"DistributedStrategy(a_sync={self.a_sync}, a_sync_configs={self._configs})"


def _checked(configs: dict[str, Any]) -> dict[str, Any]:
    for key in configs:
        _arguments.choice("a key of a_sync_configs", key, (*_DEFAULTS, *_IGNORED))
    _arguments.whole_number("k_steps", configs["k_steps"])
    for key in ("send_queue_size", "max_merge_var_num"):
        _arguments.whole_number(key, configs[key], 1)
    _arguments.choice("device", configs["device"], ("auto", "cuda", "cpu"))
    if configs["use_ps_gpu"] not in (True, False):
        raise BadTypeError(f"use_ps_gpu must be True or False, not {configs['use_ps_gpu']!r}")
    if ignored := [key for key in configs if key in _IGNORED]:
        warnings.warn(
            f"these a_sync_configs do nothing in parashard: {', '.join(ignored)}", stacklevel=3
        )
    return {key: value for key, value in configs.items() if key not in _IGNORED}
