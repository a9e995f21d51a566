"""Seeded runs, and the one pool of worker processes that fits, comparisons and studies share."""
