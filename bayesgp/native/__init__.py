"""Inner loops in Numba. They are the same for every model, so they are compiled once and kept on disk.

`loops/` evaluates models so small that Python's overhead would be most of their time. The files beside it
that use `jit` hold a solver's loops. Numba is slow to import, so those are imported where they are first run.
"""
