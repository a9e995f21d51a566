"""Which strategy is best across many data sets: paired splits, a resumable runner, and rank tests."""

from bayesgp.study.chapelle import step_function
from bayesgp.study.ranking import Ranking, overfitting, rank
from bayesgp.study.results import load
from bayesgp.study.runner import run
from bayesgp.study.strategy import Strategy, seven_kernels

__all__ = ["Ranking", "Strategy", "load", "overfitting", "rank", "run", "seven_kernels", "step_function"]
