"""A fit: its draws, its predictions, its summary and its ArviZ groups."""
