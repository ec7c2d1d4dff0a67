"""The public handle of a started operation. `Task` is printed under this module's name."""

from parashard._collectives._tasks import Task
from parashard._common import _exports

__all__ = ["Task"]

_exports.adopt_classes(__name__)
