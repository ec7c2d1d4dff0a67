"""Saving and loading a PyTorch model with its tables."""
