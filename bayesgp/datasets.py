"""The eleven regression sets of Mohammed & Cawley (2017), by name."""

from bayesgp.study.datasets import describe, load, names

__all__ = ["describe", "load", "names"]
