"""Predictions over two inputs."""

from collections.abc import Hashable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from bayesgp._checks import check_choice, check_count
from bayesgp._text import plot_label
from bayesgp.averaging.stack import Fitted, require_fitted
from bayesgp.fits.ensemble import Ensemble
from bayesgp.kernels.stationary import in_one_piece
from bayesgp.plots.canvas import target_label
from bayesgp.plots.predictions import held_values

#: More dots would hide the map.
_MOST_DOTS = 5000


def map(
    fit: Fitted,
    x: Hashable,
    y: Hashable,
    *,
    at: Mapping[Any, Any] | None = None,
    grid: int = 80,
    ax: Any = None,
) -> np.ndarray:
    """Plot the function's mean and standard deviation over two inputs, with the rows marked.

    The map is to scale if a kernel measures both inputs with ``distance=``.

    Parameters
    ----------
    fit : Fit or Stack
    x, y : column label
        The inputs that run across and up, such as longitude and latitude.
    at : mapping, optional
        As for `prediction`.
    grid : int, default 80
        The number of points along each input, up to 1,000.
    ax : two matplotlib Axes, optional

    Returns
    -------
    ndarray of two matplotlib Axes
    """
    check_count("grid", grid, 2, 1000)
    ensemble = require_fitted(fit).ensemble
    process = ensemble.components[0].process
    if process.likelihood.multiclass:
        raise ValueError("A map shows one number a place. For classes, plot predict(X)['probability'].")
    if ax is not None and np.size(ax) != 2:
        raise ValueError("A map has two panels, the mean and the sd, so give two axes.")
    data = process.data
    table, (x, y) = data.encoder.decode(data.X), (data.encoder.name_of(label) for label in (x, y))
    for name in (x, y):
        check_choice("input", name, data.encoder.names)
    if x == y or "category" in (table[x].dtype, table[y].dtype):
        raise ValueError("A map needs two different inputs of numbers or dates. Use plots.effects with by=.")

    distance, longitude = _distance(ensemble, {x, y}) if table[x].dtype == table[y].dtype else (None, x)
    aspect: Any = "equal" if distance else "auto"
    if distance == "great-circle":
        table[longitude] = in_one_piece(written := table[longitude])
        shrink = np.cos(np.radians(table[y if longitude == x else x].median()))
        aspect = 1 / shrink if longitude == x else shrink
    across, up = (
        c.min() + (c.max() - c.min()) * pd.Series(np.linspace(0, 1, grid)) for c in (table[x], table[y])
    )
    held = held_values(data, table, at)
    cells = pd.merge(up.rename(y), across.rename(x), how="cross")
    if distance == "great-circle" and not np.allclose(written, table[longitude]):
        # Another term may read the longitude as the number that it is written as.
        west = -180 * (written.min() < 0)
        cells[longitude] = (cells[longitude] - west) % 360 + west
    found = fit.predict(pd.DataFrame(held | dict(cells.items())), noise=False)

    shape = np.ptp(up) * (1 if aspect == "equal" else aspect) / np.ptp(across) if distance else 0.8
    panels = _panels(shape) if ax is None else np.ravel(ax)
    dots = table.sample(min(len(table), _MOST_DOTS), random_state=0)
    known = "".join(f", at {c.name} = {held[c.name]:g}" for c in data.encoder.columns if c.kind == "known")
    for panel, name, colors, ink in zip(panels, ("mean", "sd"), ("viridis", "Oranges"), "wk", strict=True):
        mesh = panel.pcolormesh(
            across, up, found[name].values.reshape(grid, grid), cmap=colors, rasterized=True
        )
        panel.scatter(dots[x], dots[y], min(8, 1500 / len(dots)), ink, linewidths=0)
        title = f"{name} of {target_label(data)}{plot_label(known)}"
        panel.set(xlabel=plot_label(x), ylabel=plot_label(y), title=title, aspect=aspect)
        panel.figure.colorbar(mesh, cax=panel.inset_axes((1.02, 0, 0.025 * max(1, shape), 1)))
    return panels


def _distance(ensemble: Ensemble, names: set[str]) -> tuple[str | None, str]:
    """Return how some kernel measures these inputs together, and the first of its columns."""
    for process in ensemble.members:
        encoder = process.data.encoder
        for slot in process.slots:
            own = [encoder.names[encoder.owner[j]] for j in slot.columns or range(len(encoder.owner))]
            if slot.distance and names <= set(own):
                return slot.distance, own[0]
    return None, ""


def _panels(shape: float) -> np.ndarray:
    """Return two axes for maps with this height over width: one above the other if they are wide."""
    if shape < 0.5:
        return plt.subplots(2, 1, figsize=(9, 2 + 15 * shape), layout="constrained")[1]
    return plt.subplots(1, 2, figsize=(10, min(1 + 3.8 * shape, 8)), layout="constrained")[1]
