"""Collective operations, which trainers use and `parashard.distributed` offers."""
