"""`sensitivity`: how much the posterior owes to the prior."""

import numpy as np
import xarray as xr

from bayesgp.assessment.cross_validation import require_fit
from bayesgp.inference.inference_data import SAMPLE
from bayesgp.inference.result import Fit


def sensitivity(fit: Fit) -> xr.DataTree:
    """Prepare a fit for ArviZ's power-scaling checks, such as ``az.psense_summary``.

    Those need the joint likelihood p(y | θ). `Fit.idata` holds leave-one-out terms instead, whose sum is no
    likelihood, so it is refused for this purpose.

    Parameters
    ----------
    fit : Fit
        From "nuts" or "laplace".

    Returns
    -------
    xarray.DataTree
        With ``posterior``, ``log_prior`` and the joint ``log_likelihood``. The prior's density is that of the
        variables as the model declares them, as in ``pm.compute_log_prior``: no Jacobian is scaled with it.
    """
    require_fit(fit)
    if fit._is_point:
        raise ValueError(
            "Power-scaling reweights draws, and a point fit has none. Fit by 'nuts' or 'laplace'."
        )
    prior, posterior = fit._estimate.problem.prior, fit._posterior.copy(deep=True)
    coords = {dim: posterior[dim] for dim in SAMPLE}
    log_prior = np.array(
        [[prior.log_density(u, jacobian=False)[0] for u in chain] for chain in fit._estimate.u]
    )
    groups = {
        "posterior": posterior,
        "log_prior": xr.Dataset({"hyperparameters": (SAMPLE, log_prior)}, coords),
        "log_likelihood": xr.Dataset({fit._name: (SAMPLE, -fit._terms.nle)}, coords),
    }
    return xr.DataTree.from_dict(groups)
