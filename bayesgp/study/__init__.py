"""Which strategy is best across many data sets: paired splits, a resumable runner, and rank tests."""

from bayesgp.study.results import load
from bayesgp.study.runner import run
from bayesgp.study.strategy import Strategy, seven_kernels

__all__ = ["Strategy", "load", "run", "seven_kernels"]
