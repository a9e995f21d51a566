"""`sensitivity`: how much the posterior owes to the prior."""

import numpy as np
import xarray as xr

from bayesgp.fits.fit import Fit, require_fit
from bayesgp.fits.inference_data import SAMPLE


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
    if fit.is_point:
        raise ValueError(
            "Power-scaling reweights draws, and a point fit has none. Fit by 'nuts' or 'laplace'."
        )
    prior, posterior = fit.estimate.problem.prior, fit.posterior.copy(deep=True)
    coords = {dim: posterior[dim] for dim in SAMPLE}
    log_prior = np.array(
        [[prior.log_density(u, jacobian=False)[0] for u in chain] for chain in fit.estimate.u]
    )
    groups = {
        "posterior": posterior,
        "log_prior": xr.Dataset({"hyperparameters": (SAMPLE, log_prior)}, coords),
        "log_likelihood": xr.Dataset({fit.observed: (SAMPLE, -fit.draw_terms.nle)}, coords),
    }
    return xr.DataTree.from_dict(groups)
