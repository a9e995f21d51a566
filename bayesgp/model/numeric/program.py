"""Straight-line NumPy code made from a PyTensor graph. Running it needs no PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Program:
    """Source text that defines ``bind(*data)``, and the constants and functions that it names."""

    source: str
    names: dict[str, Any]

    def bind(self, data: Sequence[Any]) -> Callable[..., tuple[Any, ...]]:
        """Do the work that depends on the data alone, and return the function of the other inputs."""
        namespace: dict[str, Any] = self.names | {"np": np}
        exec(_compiled(self.source), namespace)
        return namespace["bind"](*data)


@dataclass(frozen=True, eq=False)
class Frozen:
    """A program with its data, as a function that can be pickled."""

    program: Program
    data: Sequence[Any]

    @cached_property
    def _run(self) -> Callable[..., tuple[Any, ...]]:
        return self.program.bind(self.data)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Run the program."""
        return self._run(*inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.data)


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<bayesgp program>", "exec")
