"""`Schedule`: the origins of a rolling forecast, and the rows on each side of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesgp._checks import check_count
from bayesgp._types import Array, Index

# A level, an amplitude, a lengthscale and a noise need as many times.
_LEAST_PAST = 4


@dataclass(frozen=True, eq=False)
class Schedule:
    """When to forecast. It depends on the times alone, so that every fit meets the same test."""

    #: For each row, how many distinct times come before its own.
    ticks: Index
    horizon: int
    #: Each origin is the first tick that is not seen.
    origins: Index

    @classmethod
    def of(cls, times: Array, horizon: int, most: int = 200) -> Self:
        """Put up to `most` origins in the later half of the times; fewer where each costs much."""
        check_count("forecast", horizon)
        distinct, ticks = np.unique(times, return_inverse=True)
        first = max(-(-len(distinct) // 2), _LEAST_PAST)
        if horizon > (room := max(len(distinct) - first, 0)):
            raise ValueError(
                f"forecast={horizon} is too far for {len(distinct):,} distinct times: the earlier half "
                f"(at least {_LEAST_PAST}) is only for fitting, which leaves {room:,}. Forecast fewer times."
            )
        possible = np.arange(first, len(distinct) - horizon + 1)
        # Each origin costs a factorization, but fewer than 30 would make the score mostly luck.
        count = min(len(possible), most, max(400_000 // len(times), 30))
        # At random within equal stretches, since a fixed stride could always fall on one day of the week.
        rng = np.random.default_rng(0)
        return cls(ticks, horizon, np.array([rng.choice(part) for part in np.array_split(possible, count)]))

    def before(self, origin: int) -> Index:
        """Return the rows that are seen at an origin."""
        return np.flatnonzero(self.ticks < origin)

    def ahead(self, origin: int) -> Index:
        """Return the rows that are forecast from it."""
        return np.flatnonzero((self.ticks >= origin) & (self.ticks < origin + self.horizon))
