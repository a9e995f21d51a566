"""Weighted mixtures of fits, and `auto`, which makes one."""
