"""A few basis points stand in for the rows."""
