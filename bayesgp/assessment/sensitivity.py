"""`sensitivity`: how much the posterior owes to the prior."""

import numpy as np
import xarray as xr

from bayesgp.results.fit import Fit, record_of
from bayesgp.results.inference_data import SAMPLE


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
    record = record_of(fit)
    if record.is_point:
        raise ValueError(
            "Power-scaling reweights draws, and a point fit has none. Fit by 'nuts' or 'laplace'."
        )
    prior, posterior = record.estimate.problem.prior, record.posterior.copy(deep=True)
    coords = {dim: posterior[dim] for dim in SAMPLE}
    log_prior = np.array(
        [[prior.log_density(u, jacobian=False)[0] for u in chain] for chain in record.estimate.u]
    )
    groups = {
        "posterior": posterior,
        "log_prior": xr.Dataset({"hyperparameters": (SAMPLE, log_prior)}, coords),
        "log_likelihood": xr.Dataset({record.name: (SAMPLE, -record.terms.nle)}, coords),
    }
    return xr.DataTree.from_dict(groups)
