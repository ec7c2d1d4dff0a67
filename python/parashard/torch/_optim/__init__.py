"""The parts of DistributedOptimizer: the dense optimizer, and the tables' rules and rates."""
