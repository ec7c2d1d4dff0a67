"""Models for a job's `model.module`, as in "parashard.torch.models:DCNv2"."""

from parashard.torch._models import DIN, DLRM, DCNv2, MMoE, TwoTower

__all__ = ["DIN", "DLRM", "DCNv2", "MMoE", "TwoTower"]
