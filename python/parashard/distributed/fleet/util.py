"""Dividing work among the trainers."""

from parashard.distributed.fleet._roles import get_file_shard

__all__ = ["get_file_shard"]
