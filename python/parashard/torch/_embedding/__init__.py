"""The parts of an embedding layer: its lookups, gradients and state, and its table's owners."""
