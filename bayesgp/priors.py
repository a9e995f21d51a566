"""Hyperpriors relative to the spread of the data, for `gp_model` and for your own models."""

from bayesgp.model.priors import PC, Prior, Ridge, Shrinkage, Sparse, Weak

__all__ = ["PC", "Prior", "Ridge", "Shrinkage", "Sparse", "Weak"]
