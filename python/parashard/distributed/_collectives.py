"""`ReduceOp`, which pickles name as a member of this module."""

from parashard._collectives._operations import ReduceOp
from parashard._common import _exports

__all__ = ["ReduceOp"]

_exports.adopt_classes(__name__)
