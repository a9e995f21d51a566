"""Independent log-normal priors."""

from typing import Any

import numpy as np

from bayesgp.model.priors.base import Prior, add_log_normal, typical_log_lengthscale


class Weak(Prior):
    """Independent log-normal lengthscales, which lengthen and widen with the number of inputs d.

    On standardized inputs, log ℓ ~ N(½ log d + 0.8, (1 + ¼ log d) / strength).

    Parameters
    ----------
    strength : float, default 1
    """

    def _lengthscale(self, name: str, size: int, width: int) -> Any:
        spread = (1 + float(np.log(width)) / 4) / self.strength
        return add_log_normal(name, typical_log_lengthscale(width), spread, (size,))
