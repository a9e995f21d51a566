"""Drawing the hyperparameters by NUTS."""
