"""Candidate periods, from periodograms.

Every multiple of a period fits nearly as well as the period, and so does its alias across a gap. Each is a
narrow optimum of its own, which no descent leaves.
"""

import numpy as np
from scipy import fft
from scipy.signal import find_peaks

from bayesgp._slots import Role
from bayesgp._types import Array
from bayesgp.data.training import is_remote, spacing
from bayesgp.optimize.geometry import Geometry

# The FFT's size is bounded, and its peaks, which are one cycle wide, are seen at this many points.
_MOST_CYCLES, _OVERSAMPLING = 2**15, 8


def candidate_periods(geometry: Geometry, whole: Geometry, theta: Array | None = None) -> dict[int, Array]:
    """Return scaled candidates for each learned period, by its start in θ: best first, a column per input.

    They are found in the rows of `whole`. Each term is given what the others leave: those that are fixed, and
    those at `theta` or else the best candidates of earlier terms.
    """
    process, found = whole.problem.process, {}
    known = {
        i: slot.value if i not in process.spans or theta is None else theta[process.spans[i]]
        for i, slot in enumerate(process.slots)
        if slot.role is Role.PERIOD and (i not in process.spans or theta is not None)
    }
    for i, span in process.spans.items():
        if process.slots[i].role is not Role.PERIOD:
            continue
        others = [(whole.inputs_of(process.slots[j]) / period) for j, period in known.items() if j != i]
        columns = whole.inputs_of(process.slots[i]).T[: span.stop - span.start]
        lists = [_periods(x, whole.signal, others) for x in columns]
        periods = np.transpose([np.resize(each, max(map(len, lists))) for each in lists])
        known.setdefault(i, periods[0])
        found[span.start] = np.log(periods / geometry.typical[span])
    return found


def waves(cycles: Array, harmonics: int) -> Array:
    """Return the cosines and sines of a cycle and its overtones, given each row's count of cycles."""
    phases = 2 * np.pi * np.multiply.outer(cycles, np.arange(1, harmonics + 1)).reshape(len(cycles), -1)
    return np.c_[np.cos(phases), np.sin(phases)]


def residual(basis: Array, y: Array) -> Array:
    """Return what least squares leaves of y."""
    return y - basis @ np.linalg.lstsq(basis, y, rcond=1e-8)[0]


def _periods(x: Array, y: Array, others: list[Array]) -> Array:
    """Return the periods of y along x, apart from a trend and from the cycles that `others` count."""
    near = ~is_remote(x)
    x, y, span = x[near], y[near], np.ptp(x[near])
    if len(np.unique(x)) < 6:
        return np.array([2 * span or 1.0])
    x = (x - x.min()) / span
    harmonics = 3 if len(x) > 20 * len(others) else 1
    y = residual(np.hstack([np.vander(x, 3), *(waves(c[near], harmonics) for c in others)]), y)
    cycles = ranked_peaks(x, y)[0]
    ranked = np.resize(cycles, max(len(cycles), 3))
    # The strongest line may be an overtone.
    return span / np.r_[ranked[:2], ranked[0] / 2, ranked[2:], ranked[0] / np.arange(3, 5)]


def ranked_peaks(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the periodogram's peaks for x in [0, 1], best first, and the share of y that each one leaves."""
    cycles = _peaks(x, y)
    # A least-squares fit ranks close aliases better than the periodogram's height does.
    left = np.array([residual(np.c_[waves(c * x, 1), np.ones(len(x))], y).var() for c in cycles])
    order = np.argsort(left, kind="stable")
    return cycles[order], left[order] / (y.var() or 1.0)


def _peaks(x: Array, y: Array) -> Array:
    """Return the strongest frequencies on the unit interval, and the strongest of each octave."""
    # With gaps, it is the spacing within a cluster that limits the frequency, not the number of rows.
    top = min(max(0.5 / spacing(x, 0.5), len(np.unique(x)) / 2), _MOST_CYCLES)
    cells = 2 ** int(np.ceil(np.log2(max(8 * top, 2048))))
    binned = np.bincount(np.rint(x * cells).astype(int), y)
    power = np.abs(fft.rfft(binned, _OVERSAMPLING * cells))[: int(_OVERSAMPLING * top) + 3]
    peaks = find_peaks(power)[0]
    peaks = peaks[peaks >= 0.7 * _OVERSAMPLING]
    if not len(peaks):
        return np.ones(1)
    peaks = peaks[np.argsort(-power[peaks], kind="stable")]
    # A slow trend can outweigh every line, but only in its own octaves.
    leaders = np.unique(np.log2(peaks).astype(int), return_index=True)[1]
    peaks = np.union1d(peaks[:8], peaks[leaders])
    left, middle, right = power[peaks - 1], power[peaks], power[peaks + 1]
    return (peaks + 0.5 * (left - right) / np.minimum(left - 2 * middle + right, -1e-300)) / _OVERSAMPLING
