"""The treatments of the hyperparameters, one file each."""
