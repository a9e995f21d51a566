"""A model as numbers and plain functions. Nothing here needs PyMC."""
