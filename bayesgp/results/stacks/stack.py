"""`Stack`: a weighted mixture of fits."""

import os
from typing import Any

import cloudpickle
import pandas as pd

from bayesgp.results.ensemble import Ensemble
from bayesgp.results.fit import Fit, record_of
from bayesgp.results.predictor import Predictor
from bayesgp.results.stacks.blend import Blend, Subject
from bayesgp.results.stacks.files import packed
from bayesgp.results.stacks.summary import as_html, as_text, stack_table
from bayesgp.results.storage.container import write


class Stack(Predictor):
    """A weighted mixture of fits, with their `predict`, `score` and `sample_functions`.

    `stack`, `auto` and `load` make one.

    Attributes
    ----------
    weights : pandas.Series
        By name; they sum to 1.
    """

    def __init__(self, blend: Blend) -> None:
        self._blend, self.weights = blend, blend.weights

    @property
    def _ensemble(self) -> Ensemble:
        return self._blend.ensemble

    @property
    def fits(self) -> "dict[str, Fit | Stack]":
        """The members, by name."""
        return {name: face_of(member) for name, member in self._blend.members.items()}

    @property
    def table(self) -> pd.DataFrame:
        """Each member's ``weight``; from `auto`, also the loss behind it, and the ``call`` that fits it."""
        return stack_table(self._blend)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the members and their weights to one netCDF file for `load`, as `Fit.save` does."""
        write(packed(self._blend), path)

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __repr__(self) -> str:
        return as_text(self._blend)

    def _repr_html_(self) -> str | None:
        return as_html(self._blend)


def face_of(subject: Subject) -> Fit | Stack:
    """Undo `subject_of`."""
    return Stack(subject) if isinstance(subject, Blend) else Fit(subject)


def subject_of(fit: Any) -> Subject:
    """Return what is behind a fit or a stack, and refuse anything else."""
    if not isinstance(fit, Fit | Stack):
        raise TypeError(f"Expected a Fit from bg.fit, or a stack of them, not {type(fit).__name__}.")
    return fit._blend if isinstance(fit, Stack) else record_of(fit)
