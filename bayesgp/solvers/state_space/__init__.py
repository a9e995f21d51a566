"""The state-space solver.

`terms` reads a kernel as sums of `features` times Markov processes, which `markov` describes. `system` lays
those out along sorted rows, `filtering` runs the loops of `native.kalman` on that, and `conditioned` answers.
"""
