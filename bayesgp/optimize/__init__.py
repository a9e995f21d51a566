"""Finding a criterion's optimum: the objective, starts, the search and stages for large data."""
