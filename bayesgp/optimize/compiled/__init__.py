"""Machine code for evaluations so small that Python's overhead would be most of their time."""
