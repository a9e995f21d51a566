"""A small model's objective as data for `native.loops`: `gp` lays out the rows, and `tracing` the prior."""
