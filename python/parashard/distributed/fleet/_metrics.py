"""The functions that `fleet.metrics` offers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parashard._common._arrays import ArrayLike, as_array
from parashard._connecting import job_trainers
from parashard._errors import BadTypeError, BadValueError


def sum(input: ArrayLike) -> Any:
    """The sum of each element."""
    return _sum("sum", _doubles("input", input))[()]


def max(input: ArrayLike) -> Any:
    """The maximum of each element."""
    return _gather("max", input).max(axis=0)


def min(input: ArrayLike) -> Any:
    """The minimum of each element."""
    return _gather("min", input).min(axis=0)


def auc(stat_pos: ArrayLike, stat_neg: ArrayLike) -> float:
    """The AUC from histograms of positives and negatives by rising score. 0.5 if one is empty."""
    own = [_doubles("stat_pos", stat_pos).ravel(), _doubles("stat_neg", stat_neg).ravel()]
    if own[0].size != own[1].size:
        raise BadValueError(
            f"stat_pos and stat_neg must have as many buckets, not {own[0].size} and {own[1].size}"
        )
    positives, negatives = _sum("auc", np.stack(own))
    pairs = positives.sum() * negatives.sum()
    return (
        float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else 0.5
    )


def mae(abserr: ArrayLike, total_ins_num: ArrayLike) -> float:
    """The mean absolute error, from each trainer's sum of them and its number of samples."""
    return _ratio("mae", abserr=abserr, total_ins_num=total_ins_num)


def rmse(sqrerr: ArrayLike, total_ins_num: ArrayLike) -> float:
    """The root of the mean squared error, from each trainer's sum and its number of samples."""
    return math.sqrt(_ratio("rmse", sqrerr=sqrerr, total_ins_num=total_ins_num))


def acc(correct: ArrayLike, total: ArrayLike) -> float:
    """The share of samples that were right."""
    return _ratio("acc", correct=correct, total=total)


def _doubles(name: str, value: ArrayLike) -> NDArray[np.float64]:
    array = as_array(name, value)
    if array.dtype.kind not in "biuf":
        raise BadTypeError(f"{name} must be numbers, not {array.dtype}")
    return np.array(array, np.float64, order="C")


def _label(metric: str, values: NDArray[np.float64]) -> str:
    return f"compute fleet.metrics.{metric} of the shape {values.shape}"


def _sum(metric: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
    return job_trainers().sum(_label(metric, values), values)


def _gather(metric: str, input: ArrayLike) -> NDArray[np.float64]:
    own = _doubles("input", input)
    values = job_trainers().gather(_label(metric, own), own.tobytes())
    return np.stack([np.frombuffer(value, np.float64).reshape(own.shape) for value in values])


def _ratio(metric: str, **terms: ArrayLike) -> float:
    part, whole = _sum(
        metric, np.array([_doubles(name, term).sum() for name, term in terms.items()])
    )
    return float(part / whole) if whole else math.nan
