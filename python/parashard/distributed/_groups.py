"""The public names for groups of ranks. `Group` is pickled under this module's name."""

from parashard._collectives._groups import Group, init_parallel_env, new_group
from parashard._common import _exports

__all__ = ["Group", "init_parallel_env", "new_group"]

_exports.adopt_classes(__name__)
