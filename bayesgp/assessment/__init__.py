"""Leave-one-out estimates, comparison, predictive checks and diagnosis."""
