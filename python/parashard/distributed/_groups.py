"""`Group`, which pickles name as a member of this module."""

from parashard._collectives._groups import Group
from parashard._common import _exports

__all__ = ["Group"]

_exports.adopt_classes(__name__)
