"""The rules by which servers apply gradients. Formulas, names and defaults are PyTorch's.

A row's state, Adam's step count included, advances only when a push touches the row.
"""

from parashard._common import _exports
from parashard._optim import SGD, Adagrad, Adam, AdamW, Ftrl, RowwiseAdagrad

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Ftrl", "RowwiseAdagrad"]

_exports.adopt_classes(__name__)
