"""Where PaddlePaddle keeps its role maker."""

from parashard.distributed.fleet.base import role_maker

__all__ = ["role_maker"]
