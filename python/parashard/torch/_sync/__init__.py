"""The exchange of gradients between trainers in sync mode."""
