"""First values of rows. Each is a function of the seed, the table's name and the key."""

from parashard._common import _exports
from parashard._init import Normal, Uniform, Zeros

__all__ = ["Normal", "Uniform", "Zeros"]

_exports.adopt_classes(__name__)
