"""NUTS on an interpolant of the evidence, with its draws corrected by one exact evaluation each."""
