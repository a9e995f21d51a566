"""Gaussian-process regression for PyMC."""
