"""Vecchia's approximation, on what inducing points leave of the kernel."""
