"""The GP as part of a PyMC model: its likelihood, priors and ready-made models."""
