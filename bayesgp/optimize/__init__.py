"""Finding a criterion's optimum.

`staging.optimize` is the way in. On a small table it calls `search`, which runs a `descent` from each of the
`starts`, and again from the `restarts` that look better than their best end. On a large table it searches on
a sample of the rows, and then `refine`s that optimum on all. `Geometry` puts any model on the data's scales.
"""
