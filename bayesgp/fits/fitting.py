"""`fit`: from a model to a `Fit`."""

import warnings
from typing import Any

import pymc as pm

from bayesgp._parallel.notice import Notice
from bayesgp._parallel.run import Run
from bayesgp.fits.convergence import convergence_findings
from bayesgp.fits.fit import Fit
from bayesgp.fits.suitability import suitability_findings
from bayesgp.methods.table import METHODS, check_method, estimate
from bayesgp.model.reading import read_model


def fit(
    model: pm.Model,
    method: str = "nuts",
    *,
    seed: int | None = None,
    progressbar: bool = True,
    starts: int | None = None,
    cores: int | None = None,
    gp: Any = None,
    observed: str | None = None,
    **options: Any,
) -> Fit:
    """Fit a GP's hyperparameters. The model is left as it is.

    Parameters
    ----------
    model : pymc.Model
        From `gp_model`, or any latent Gaussian model of your own. Its normal variables that enter linearly,
        such as GPs, slopes and offsets, are integrated out. The rest are the hyperparameters.
    method : str, default "nuts"
        - "nuts": draw from the posterior.
        - "laplace": draw from an approximation at the mode, corrected by importance sampling.
        - "map": the posterior mode of the unconstrained parameters.
        - "ml": maximize the evidence (type-II maximum likelihood), ignoring the priors.
        - "loo-nlp", "loo-mse": optimize a leave-one-out criterion.
        - "mixed": "ml", then a leave-one-out criterion moves 1/lengthscale² by up to a factor of 2.
        - "validation": optimize the error on a held-out fraction of the rows.
        - "train-mse": minimize the training error of a sparse GP with few basis points.
    seed : int, optional
        The same seed gives the same result.
    progressbar : bool, default True
    starts : int, optional
        How many starts the optimizer makes; 4 by default. "nuts" and "laplace" use them to find the mode.
    cores : int, optional
        The most processor cores to use. Default: all.
    gp : pm.gp object, optional
        Needed only where the model's graph does not show the rows of X, and an error then asks for it.
    observed : str, optional
        The variable to score and predict, where several could be meant. The others join the prior.
    **options
        - "nuts": ``chains=4``, ``draws=1000``, and ``tune`` and ``target_accept``, which are chosen from the
          problem. If none of the last three is given, a run that fails its diagnostics is redone once, with
          2,500 draws and shorter steps. ``surrogate="auto"`` samples an interpolant of the evidence where
          that is quicker, and corrects the draws by their exact weights; True tries it for any number of
          rows, and False never. A surrogate that fails its check is dropped for direct NUTS.
        - "laplace": ``draws=1000``.
        - "map": ``jacobian=True``. False gives the mode that ``pm.find_MAP`` finds.
        - "loo-nlp", "loo-mse": ``regularize=False``. True adds the prior as a penalty.
        - "mixed": ``criterion="nlp_loo"`` or ``"mse_loo"``.
        - "validation": ``fraction=0.2``, and ``criterion="nlpd"`` or ``"mse"``.

    Returns
    -------
    Fit

    Warns
    -----
    UserWarning
        If a failure of the sampler or optimizer makes the result unreliable, or y is binary or small
        counts. `diagnose` looks further.
    """
    options = options if starts is None else options | {"starts": starts}
    check_method(method, options)
    notice = Notice(f"Fitting by {method!r}", METHODS[method].quicker(options))
    run = Run.checked(seed, cores, method if progressbar else None, notice)
    problem = read_model(model, gp, observed)
    problem.process.check_learnable()
    found = estimate(problem, method, options, run)
    result = Fit(model, method, options, run.seed, problem.process.solver, found)
    for finding in (*convergence_findings(result), *suitability_findings(result)):
        warnings.warn(str(finding), stacklevel=2)
    return result
