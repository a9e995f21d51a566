"""`Strategy`: a way to get from training rows to a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesgp import kernels
from bayesgp._checks import check_choice, check_count
from bayesgp.kernels.base import Kernel
from bayesgp.likelihoods.base import Likelihood
from bayesgp.likelihoods.choose import choose_likelihood
from bayesgp.methods.table import check_method
from bayesgp.model.assembly import require_kernel
from bayesgp.model.gp_model import as_prior
from bayesgp.model.priors import Prior
from bayesgp.solvers import choose
from bayesgp.solvers.base import Solver


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """A model and a method, to be applied to every training set of a study.

    Parameters
    ----------
    kernel, ard, prior, mean, solver, likelihood, transform
        As in `gp_model`, with the same defaults. With `model`, `likelihood` declares your model's.
        ``kernel="auto"`` uses `auto`, whose average has no ``nle``, ``nlp_loo`` or ``mse_loo``.
    noise : "varying", optional
        As in `gp_model`.
    method : str, default "nuts"
        As in `fit`.
    options : mapping, optional
        Further arguments of `fit`, such as ``{"starts": 1}`` or ``{"draws": 200}``.
    model : callable, optional
        Your own ``model(X, y) -> pymc.Model``, in place of `gp_model`. It gets the training rows as a
        DataFrame and a Series, with missing cells filled, and must put them in the likelihood as they are.
    standardize : bool, default False
        Whether to give y and each numeric column mean 0 and standard deviation 1 on the training rows
        first, which lets one `model` with fixed priors suit many data sets. Results stay in your units.
        Classes, counts, a y under `transform`, and a column of exposures or trials are left as they are.
    """

    kernel: str | Kernel = "matern52"
    ard: bool = True
    prior: str | Prior = "shrinkage"
    mean: str | float = "constant"
    solver: str | Solver = "auto"
    method: str = "nuts"
    options: Mapping[str, Any] = field(default_factory=dict)
    model: Callable[..., Any] | None = None
    standardize: bool = False
    likelihood: str | Likelihood = "gaussian"
    transform: str | None = None
    noise: str | None = None

    def __post_init__(self) -> None:
        # A slip should be refused now, not recorded as a thousand failed fits.
        if not isinstance(self.options, Mapping):
            raise TypeError(f"options must map fit's arguments to values, not be {self.options!r}.")
        object.__setattr__(self, "options", dict(self.options))
        check_method(self.method, dict(self.options))
        for name in ("starts", "draws", "chains", "tune"):
            if self.options.get(name) is not None:
                check_count(name, self.options[name])
        if isinstance(self.kernel, str):
            check_choice("kernel", self.kernel, ["auto", *kernels._NAMED])
        else:
            require_kernel(self.kernel)
        as_prior(self.prior)
        if self.noise is not None and not isinstance(self.noise, str):
            raise TypeError("noise must be 'varying' or None, since no number suits every data set.")
        likelihood_of(self)
        if isinstance(self.mean, str):
            check_choice("mean", self.mean, ("constant", "linear"))
        if not isinstance(self.solver, Solver):
            check_choice("solver", self.solver, ["auto", *choose.NAMED])
        for name in ("ard", "standardize"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.model is not None:
            if not callable(self.model):
                raise TypeError("model must be a function from (X, y) to a PyMC model, not the model itself.")
            for name, value in model_arguments(self).items():
                if name != "likelihood" and value != getattr(Strategy, name):
                    raise ValueError(f"{name}= has no effect with model=. Set it inside your function.")


def model_arguments(strategy: Strategy) -> dict[str, Any]:
    """Return a strategy's arguments of `gp_model`."""
    names = ("kernel", "ard", "prior", "mean", "solver", "likelihood", "transform", "noise")
    return {name: getattr(strategy, name) for name in names}


def likelihood_of(strategy: Strategy) -> Likelihood:
    """Return the likelihood that a strategy asks for."""
    return choose_likelihood(strategy.likelihood, strategy.transform, strategy.noise)


def scored_as(likelihood: Likelihood) -> str:
    """Say what a likelihood's scores are of. Only scores of one kind can be ranked together."""
    if not likelihood.discrete:
        return likelihood.measure
    # An ordinal mse is in y's units, and that of other classes is a Brier score.
    classes = "ordered classes" if likelihood.ordered else "classes"
    return f"probabilities of {classes if likelihood.classifies else 'counts'}"


def seven_kernels(**options: Any) -> dict[str, Strategy]:
    """Return the seven kernels of Mohammed & Cawley (2017), each fitted by type-II ML.

    The paper's text names SEiso, SEard and poly2. The other four are our reading of it.

    Parameters
    ----------
    **options
        Further arguments of `fit`, such as ``starts=1``.

    Returns
    -------
    dict of str to Strategy
    """
    names = ("SEiso", "SEard", "Matern12", "Matern32", "Matern52", "RQ", "poly2")
    kernel = {name: "se" if name.startswith("SE") else name.lower() for name in names}
    return {n: Strategy(kernel=kernel[n], ard=n == "SEard", method="ml", options=options) for n in names}


def check_names(what: str, named: Any, example: str) -> None:
    """Refuse anything but a mapping with at least one entry, whose keys are text."""
    if not isinstance(named, Mapping) or not named:
        raise ValueError(f"{what} must be a mapping with at least one entry, such as {example}.")
    for name in named:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"The names of {what} must be non-empty text, not {name!r}.")


def as_strategies(strategies: Any) -> dict[str, Strategy]:
    """Check a user's strategies; a bare function stands for ``Strategy(model=function)``."""
    check_names("strategies", strategies, "{'ml': Strategy(method='ml')}")
    for name, strategy in strategies.items():
        if not isinstance(strategy, Strategy) and not callable(strategy):
            raise TypeError(
                f"Strategy {name!r} must be a Strategy or a function that builds a model, not {strategy!r}."
            )
    named = {name: s if isinstance(s, Strategy) else Strategy(model=s) for name, s in strategies.items()}
    kinds = {scored_as(likelihood_of(strategy)): name for name, strategy in named.items()}
    if len(kinds) > 1:
        found = " and ".join(f"{name!r} gives {kind}" for kind, name in kinds.items())
        raise ValueError(f"Strategy {found}, which cannot be ranked together. Run a study for each kind.")
    return named
