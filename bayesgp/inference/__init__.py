"""The treatments of the hyperparameters, and the `Fit` that they return."""
