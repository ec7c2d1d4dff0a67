"""The checkpoints that a job's trainers save, load and start from together."""
