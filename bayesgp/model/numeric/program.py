"""Straight-line NumPy code made from a PyTensor graph. Running it needs no PyMC."""

import re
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


def summed(terms: Sequence[tuple[Program, Sequence[int]]]) -> Program:
    """Add up programs that return a value and its gradient, one for each input, given their data's places."""
    sources, names, binds, runs = [], dict[str, Any](), [], []
    for k, (program, data) in enumerate(terms):
        sources.append(re.sub(rf"\b({'|'.join(['bind', *program.names])})\b", rf"\1_{k}", program.source))
        names |= {f"{name}_{k}": value for name, value in program.names.items()}
        binds.append(f"    run{k} = bind_{k}({', '.join(f'data[{i}]' for i in data)})")
        runs.append(f"        v{k}, g{k} = run{k}(u[{k}])")
    value, gradients = (
        joint.join(f"{x}{k}" for k in range(len(terms))) for x, joint in (("v", "+"), ("g", ","))
    )
    lines = ["def bind(*data):", *binds, "    def run(*u):", *runs, f"        return {value}, {gradients}"]
    return Program("\n".join([*sources, *lines, "    return run"]), names)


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
