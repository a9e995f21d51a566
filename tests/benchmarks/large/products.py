"""The fast products against the dense one: CPU time to build and to apply, and the largest error.

python -m tests.benchmarks.large.products [inputs] [threshold] [rows...]

The kernel is a Matérn-5/2 with a lengthscale of a tenth of the unit cube. A product takes 17 columns, as an
iteration with 16 probes does. The dense product's times are scaled up from 100 of its tiles.
"""

import sys
import time

import numpy as np

import bayesgp as bg
from bayesgp.solvers.iterative.products import MAX_STORED, Tile
from bayesgp.solvers.iterative.solver import PRODUCTS

KERNEL, COLUMNS, SIDE = bg.kernels.Matern(0.1, 1.0), 17, 256


def uniform(rows, inputs, rng):
    return rng.random((rows, inputs))


def clustered(rows, inputs, rng):
    """Twelve normal clusters, with standard deviations from 0.002 to 0.1."""
    which = rng.integers(12, size=rows)
    offsets = rng.normal(size=(rows, inputs)) * np.geomspace(0.002, 0.1, 12)[which, None]
    return rng.random((12, inputs))[which] + offsets


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def dense_seconds(X, B):
    """Return the times to build and to apply."""
    out, spans = np.zeros(B.shape), (slice(0, SIDE), slice(SIDE, 2 * SIDE))
    tiles, build = timed(lambda: [Tile(KERNEL, X, *spans, store=True) for _ in range(100)])
    apply = timed(lambda: [tile.add_times(B, out) for tile in tiles])[1]
    entries, sample = len(X) ** 2 / 2, 100 * SIDE**2
    stored = min(entries, MAX_STORED)
    return build * stored / sample, (apply * entries + build * (entries - stored)) / sample


def measure(name, X, B, columns, threshold):
    try:
        product, build = timed(PRODUCTS[name], KERNEL, X, threshold)
    except np.linalg.LinAlgError as error:
        return f"refused: {error}"
    found, apply = timed(product.times, B)
    error = np.abs(found - KERNEL(X, X[columns])).max() / threshold
    return (
        f"build {build:.2f} s, apply {apply:.3f} s ({apply / dense_seconds(X, B)[1]:.3f} of dense), "
        f"largest error {error:.2f} thresholds"
    )


def main(inputs=2, threshold=1e-8, *sizes):
    for rows in map(int, sizes or (10_000, 100_000, 300_000)):
        for layout in (uniform, clustered):
            rng = np.random.default_rng(0)
            X, columns = layout(rows, int(inputs), rng), rng.choice(rows, COLUMNS, replace=False)
            B = np.equal.outer(np.arange(rows), columns).astype(float)
            label = f"{rows:>7,} × {inputs} {layout.__name__:>9}"
            print(label, "    dense: build {:.2f} s, apply {:.3f} s".format(*dense_seconds(X, B)))
            for name in ("tree", "multipole"):
                print(label, f"{name:>9}:", measure(name, X, B, columns, float(threshold)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
