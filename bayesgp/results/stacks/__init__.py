"""Weighted mixtures of fits."""
