"""A table that has grown since its model was built."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesgp._types import Array
from bayesgp.data.training import Training
from bayesgp.likelihoods.censored import censor
from bayesgp.model.numeric.process import Process


class Longer(NamedTuple):
    """The model's own rows, followed by those that `Fit.update` added."""

    data: Training
    #: By name, the slots that have a value for each row, such as a known noise.
    per_row: dict[str, Array]
    #: How many of the rows are the model's own.
    own: int

    def first_rows(self) -> Training:
        """Return the model's own rows."""
        data = self.data.select(np.arange(self.own))
        return data if data.bounds.any() else replace(data, censored=None)

    def extend(self, process: Process) -> Process:
        """Give a process the rows that it lacks. Its scales stay, so θ means what it did."""
        own, count = process.data, len(process.data.y)
        X, y = np.vstack([own.X, self.data.X[count:]]), np.r_[own.y, self.data.y[count:]]
        encoder = own.encoder.with_groups({c.name: c.levels for c in self.data.encoder.columns})
        data, slots = replace(self.data, X=X, y=y, encoder=encoder, outputs=own.outputs), list(process.slots)
        for name, values in self.per_row.items():
            slots[process.places[name]] = replace(slots[process.places[name]], value=values)
        likelihood = censor(process.likelihood, None if data.censored is None else 0.0).trained_on(
            y, data.known
        )
        if not likelihood.conjugate:
            process.solver.require_marginals()
        if own.outputs is not None and process.is_per_row("mean") and not self.per_row:
            # θ has a mean for each of the model's own rows. A new row takes that of one of its output.
            codes = X[:, encoder.owner == own.outputs].argmax(axis=1)
            alike = np.unique(codes, return_index=True)[1][codes[self.own :]]
            process = replace(process, rows=np.r_[: self.own, alike])
        return replace(process, data=data, slots=tuple(slots), likelihood=likelihood)
