"""From PyTensor graphs to NumPy programs."""
