"""The training loop of `fleet.train_from_dataset`."""
