"""Variables that only held-out rows inform, such as a group's own offset.

A point fit without those rows leaves such a variable at its prior mode. Scoring the rows as if that value
were known can be wrong by thousands of nats, so it is integrated over its prior instead. This matters only
where X does not determine the mean; otherwise its normal variables are already part of the kernel.
"""

import numpy as np
from scipy.linalg import null_space

from bayesgp._text import listing
from bayesgp._types import Array, Index
from bayesgp.model.numeric.hyperprior import Hyperprior
from bayesgp.model.numeric.process import Process, measure

#: For central differences in u, whose entries are of order 1.
_STEP = 1e-4


class PrivateVariableError(ValueError):
    """The held-out rows have a variable of their own that cannot be integrated out."""


def private_effects(
    process: Process, prior: Hyperprior, u: Array, held: Index, uses_prior: bool
) -> Array | None:
    """Return A, such that their private variables, if any, add A Aᵀ to the covariance of the `held` rows."""
    by_rows = any(map(process.is_per_row, ("mean", "noise"))) or process.places["slope"] in process.spans
    # The other rows set a second GP at the held ones, just as they would at new rows.
    if not by_rows or not len(u) or process.interpolates:
        return None
    unit = measure(process.data, process.likelihood).y_scale

    def by_row(u: Array) -> Array:
        residual, variance = process.arguments(prior.theta(u))[2:]
        return np.array([residual, np.sqrt(variance)]) / unit

    def change(move: Array) -> Array:
        return (by_row(u + move) - by_row(u - move)) / 2

    # By mean or noise, row and free parameter.
    jacobian = np.stack([change(move) / _STEP for move in _STEP * np.eye(len(u))], axis=-1)
    size = np.linalg.norm(jacobian, axis=(0, 1))
    moving = np.eye(len(u))[:, size > 0] / size[size > 0]
    if not moving.size:
        return None
    others = np.concatenate(np.delete(jacobian, held, axis=1)) @ moving
    unseen = moving @ null_space(np.linalg.qr(others, mode="r"), rcond=1e-6)
    private = np.abs(jacobian[:, held] @ unseen).max(axis=(0, 2), initial=0.0) > 1e-4
    if not private.any():
        return None

    def curvature(move: Array) -> Array:
        return (prior.log_density(u - move)[1] - prior.log_density(u + move)[1]) / 2

    def is_normal_and_linear(move: Array) -> bool:
        """Check, two prior standard deviations to each side, what makes the closed form exact."""
        drop = prior.log_density(u)[0] - np.mean([prior.log_density(u + k * move)[0] for k in (-2, 2)])
        expected, found = 2 * jacobian @ move * [[1], [0]], by_row(u + 2 * move) - by_row(u)
        return bool(abs(drop - 2) < 0.1 and np.abs(found - expected).max() < 0.01 * np.abs(expected).max())

    precisions, axes = np.linalg.eigh([curvature(_STEP * move) @ unseen / _STEP for move in unseen.T])
    if uses_prior and precisions.min() > 0:
        moves = unseen @ axes / np.sqrt(precisions)
        _, sizes, directions = np.linalg.svd(np.concatenate(jacobian[:, held]) @ moves, full_matrices=False)
        moves = moves @ directions[sizes > 1e-6 * sizes[0]].T
        if all(map(is_normal_and_linear, moves.T)):
            return unit * jacobian[0, held] @ moves
    raise PrivateVariableError(
        f"Rows {listing(process.data.labels[held[private]])} have a variable that no other row informs, such "
        "as a group's own offset or noise, and this point fit cannot average over it when they are left out. "
        "Fit by 'nuts' and pass refit=True, or leave out parts of each group. For an offset, "
        "kernels.Group(columns=...) in the kernel does the same as a variable per group, and needs neither."
    )
