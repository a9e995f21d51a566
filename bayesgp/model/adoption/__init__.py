"""Reading a model that was written with `pm.gp.Marginal`."""
