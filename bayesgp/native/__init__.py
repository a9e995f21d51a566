"""Machine code for evaluations so small that Python's overhead would be most of their time.

`loops/` is the Numba code, which is the same for every model, and so is compiled once and kept on disk. What
differs between models is data to it: `gp` lays out the rows, and `tracing` records the prior on a tape.
"""
