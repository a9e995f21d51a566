"""Which inputs the other inputs nearly determine."""

import numpy as np
from scipy.linalg import orth
from scipy.stats import rankdata

from bayesgp._types import Array
from bayesgp.explain.inputs import Inputs

#: The adjusted R² from which an input counts as determined; for two inputs, a correlation of 0.9.
_DETERMINED = 0.81
#: One of several predictors is a partner if it explains this much of the input alone (a correlation of 0.5),
#: or if the others leave twice as much without it. Any other only helps a little to predict.
_RELATED = 0.25
#: Limits on the work, beyond which an R² hardly changes.
_MOST_ROWS, _MOST_PARTNERS, _MOST_LEVELS = 2000, 10, 30


def _describe(values: Array, category: bool) -> tuple[list[Array], Array]:
    """Return the forms of an input to predict, and orthonormal columns by which it predicts the others."""
    if category:
        levels, counts = np.unique(values, return_counts=True)
        basis = (values[:, None] == levels[np.argsort(-counts)[:_MOST_LEVELS]]).astype(float)
        basis -= basis.mean(axis=0)
        return [basis], orth(basis, 1e-9)
    rank = rankdata(values) / len(values) - 0.5
    basis = np.column_stack([(values - values.mean()) / (values.std() or 1.0), rank, rank**2, rank**3])
    basis -= basis.mean(axis=0)
    # One remote row that two inputs share must not tie them, so values count only if they resemble ranks.
    forms = basis[:, :1], basis[:, 1:2]
    alike = forms[0].T @ forms[1] > 0.8 * np.linalg.norm(forms[0]) * np.linalg.norm(forms[1])
    return list(forms if alike.all() else forms[1:]), orth(basis, 1e-9)


def _predictors(target: Array, own: int, bases: Array, owner: np.ndarray) -> list[int]:
    """Add the most useful input until they determine the target, and return those that it depends on."""
    rows, total, residual = len(target), (target**2).sum(), target

    def regress(inputs: list[int]) -> tuple[Array, float]:
        """Return the residuals, and 1 − the adjusted R²."""
        design = bases[:, np.isin(owner, inputs)]
        errors = target - design @ np.linalg.lstsq(design, target)[0]
        return errors, (errors**2).sum() / total * (rows - 1) / (rows - 1 - design.shape[1])

    chosen: list[int] = []
    while total > 1e-12 and len(chosen) < min(_MOST_PARTNERS, owner.max()):
        gains = np.bincount(owner, ((bases.T @ residual) ** 2).sum(axis=1), max(own, owner.max()) + 1)
        gains[[own, *chosen]] = -1.0
        chosen.append(int(gains.argmax()))
        # With too many columns for the rows, some choice of them fits by chance.
        if gains.max() < 0 or np.isin(owner, chosen).sum() > rows / (2.5 if len(chosen) == 1 else 5):
            break
        residual, left = regress(chosen)
        if left <= 1 - _DETERMINED:
            others = {j: [i for i in chosen if i != j] for j in chosen}
            return [j for j in chosen if regress([j])[1] < 1 - _RELATED or regress(others[j])[1] > 2 * left]
    return []


def partners(inputs: Inputs) -> dict[str, list[str]]:
    """Map each input to those that determine it, or that it has a real part in determining."""
    names, rows = inputs.names, np.random.default_rng(0).permutation(len(inputs.data.y))[:_MOST_ROWS]
    targets, bases = zip(
        *(_describe(inputs.numbers(name)[rows], bool(inputs.column(name).levels)) for name in names),
        strict=True,
    )
    owner, joined = np.repeat(np.arange(len(names)), [b.shape[1] for b in bases]), np.hstack(bases)
    linked: list[set[int]] = [set() for _ in names]
    for own, forms in enumerate(targets if len(owner) else ()):
        found = filter(None, (_predictors(form, own, joined, owner) for form in forms))
        for other in min(found, key=len, default=()):
            linked[own].add(other)
            linked[other].add(own)
    return {name: [names[i] for i in sorted(others)] for name, others in zip(names, linked, strict=True)}
