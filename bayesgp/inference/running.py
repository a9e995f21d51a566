"""The names of `bayesgp._parallel.run`."""

from bayesgp._parallel.run import Report, Run, as_seed, blas_threads

__all__ = ["Report", "Run", "as_seed", "blas_threads"]
