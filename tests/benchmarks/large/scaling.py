"""Time and memory of one sparse evidence and gradient, from 100,000 to 1,000,000 synthetic rows.

python -m tests.benchmarks.large.scaling [basis points]
"""

import sys
import time
import tracemalloc

import numpy as np

import bayesgp as bg

INPUTS = 8


def main(size=256):
    rng = np.random.default_rng(0)
    kernel, first = bg.kernels.Matern(np.full(INPUTS, 2.0), 1.0), None
    for rows in (100_000, 300_000, 1_000_000):
        X = rng.normal(size=(rows, INPUTS))
        data = X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows), np.full(rows, 0.01)
        solver = bg.solvers.Sparse(int(size)).prepare(kernel, *data, rng)
        tracemalloc.start()
        wall, cpu = time.perf_counter(), time.process_time()
        solver.condition(kernel, *data).gradient("nle")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        first = first or cpu / rows
        print(
            f"{rows:>9,} rows: {wall:.2f} s wall, {cpu:.2f} s CPU, {cpu / rows / first:.2f} of linear; "
            f"peak {peak / 1e6:.0f} MB beside {sum(part.nbytes for part in data) / 1e6:.0f} MB of data"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
