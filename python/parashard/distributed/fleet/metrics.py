"""Metrics over all trainers, which must all call these together. Each takes numbers or arrays."""

from parashard.distributed.fleet._metrics import acc, auc, mae, max, min, rmse, sum

__all__ = ["acc", "auc", "mae", "max", "min", "rmse", "sum"]
