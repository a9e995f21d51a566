"""The full kernel, through products with it."""
