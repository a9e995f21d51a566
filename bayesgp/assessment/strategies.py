"""`compare_strategies`: one model under each way of regularizing it, in one table."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from bayesgp._parallel.progress import one_bar
from bayesgp._parallel.run import as_seed
from bayesgp._text import listing
from bayesgp.assessment.comparison import compare
from bayesgp.assessment.table import Comparison
from bayesgp.fits.fit import Fit
from bayesgp.fits.fitting import fit
from bayesgp.methods.table import METHODS, check_method, uses_prior
from bayesgp.model.gp_model import gp_model
from bayesgp.model.priors.base import Prior
from bayesgp.model.reading import read_model

DEFAULT_METHODS = ("ml", "map", "nuts")
_SCORING = ("groups", "folds", "refit", "validation", "forecast", "along", "baselines")
#: By name, a model with the method that fits it and that method's options.
type Grid = dict[str, tuple[Any, str, dict[str, Any]]]


class Strategies(NamedTuple):
    """The table of `compare`, and the fits by the names of its rows. It shows itself as the table does."""

    table: Comparison
    fits: dict[str, Fit]

    @property
    def recommended(self) -> Fit:
        """The fit that the table recommends."""
        return self.fits[str(self.table["recommended"].idxmax())]

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> Any:
        return self.table._repr_html_()


def compare_strategies(
    X: Any,
    y: Any,
    *,
    methods: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = DEFAULT_METHODS,
    priors: str | Prior | Iterable[str | Prior] | Mapping[str, str | Prior] = "shrinkage",
    ard: bool | Iterable[bool] = (False, True),
    seed: int | None = None,
    progressbar: bool = True,
    cores: int | None = None,
    **arguments: Any,
) -> Strategies:
    """Fit a GP by every combination of method, lengthscales and prior, and `compare` the fits.

    A fit's name holds what varies, as in "nuts-ard" or "map-isotropic-weak". A method that ignores the prior
    is fitted under only one, and with a single input there is no choice of lengthscales.

    Parameters
    ----------
    X, y
        As for `gp_model`.
    methods : str, sequence or mapping, default ("ml", "map", "nuts")
        Methods of `fit`. A mapping gives their options, as in ``{"map": {}, "nuts": {"draws": 500}}``.
    priors : str, Prior, sequence or mapping, default "shrinkage"
        Values of `gp_model`'s ``prior``. A mapping names them.
    ard : bool or sequence of bool, default (False, True)
        One lengthscale for all standardized inputs, one for each, or both.
    seed, progressbar, cores
        As for `fit`.
    **arguments
        ``groups``, ``folds``, ``refit``, ``validation``, ``forecast``, ``along`` and ``baselines`` go to
        `compare`, and the rest to `gp_model`.

    Returns
    -------
    named tuple
        ``table``, from `compare`, and ``fits``, a dict by the names of its rows. The attribute
        ``recommended`` is the fit to use.
    """
    scoring = {name: arguments.pop(name) for name in _SCORING if name in arguments}
    grid = strategy_grid(X, y, methods, priors, ard, **arguments)
    return compare_grid(grid, seed, progressbar, cores, **scoring)


def strategy_grid(X: Any, y: Any, methods: Any, priors: Any, ard: Any, **arguments: Any) -> Grid:
    """Build the models, and refuse now what would otherwise fail after minutes of fitting."""
    for name in {"method", "prior"}.intersection(arguments):
        raise TypeError(f"compare_strategies takes {name}s=, one or several, and not {name}=.")
    if not isinstance(methods, Mapping):
        methods = {method: {} for method in _several(methods)}
    if not isinstance(priors, Mapping):
        priors = {str(prior): prior for prior in _several(priors)}
    kinds = list(dict.fromkeys(_several(ard)))
    if not (methods and priors and kinds):
        raise ValueError("methods, priors and ard each need at least one value.")
    for method, options in methods.items():
        check_method(method, options)

    models: dict[tuple[bool, str], Any] = {}
    for each, label in product(kinds, priors):
        # The first model has said all that there is to say of the data.
        with warnings.catch_warnings(action="ignore" if models else None):
            models[each, label] = gp_model(X, y, ard=each, prior=priors[label], **arguments)
    first = next(iter(priors))
    problems = {each: read_model(models[each, first]) for each in kinds}
    for method in methods:
        problems[kinds[0]].process.require(METHODS[method].needs, repr(method), "Use 'map'")
    if len({problem.prior.initial.size for problem in problems.values()}) == 1:
        kinds = kinds[-1:]

    grid: Grid = {}
    for (method, options), each in product(methods.items(), kinds):
        labels = list(priors) if uses_prior(method, options) else [first]
        for label in labels:
            parts = [
                method,
                *["ard" if each else "isotropic"] * (len(kinds) > 1),
                *[label] * (len(labels) > 1),
            ]
            grid["-".join(map(str, parts))] = models[each, label], method, dict(options)
    return grid


def compare_grid(grid: Grid, seed: Any, progressbar: bool, cores: int | None, **scoring: Any) -> Strategies:
    """Fit and compare, under one progress bar. Each warning is given once, with the fits that it concerns."""
    quiet: dict[str, Any] = {"progressbar": False, "cores": cores}
    seed, fits, said = as_seed(seed), {}, dict[str, list[str]]()
    # Sampling has three stages. A point fit has one, and one more when it is cross-fitted.
    points = [METHODS[method].kind == "point" for _, method, _ in grid.values()]
    stages = [*(1 if point else 3 for point in points), sum(points)]
    with one_bar("compare_strategies" if progressbar else None, stages) as advance:
        for name, (model, method, options) in grid.items():
            with warnings.catch_warnings(record=True, action="always") as caught:
                fits[name] = fit(model, method, seed=seed, **quiet, **options)
            for message in dict.fromkeys(str(each.message) for each in caught):
                said.setdefault(message, []).append(name)
            advance()
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = compare(fits, **quiet, **scoring)
    for message, names in said.items():
        warnings.warn(f"For {listing(names)}: {message}", stacklevel=3)
    for each in caught:
        warnings.warn(each.message, stacklevel=3)
    return Strategies(table, fits)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
