"""A fit: its record, its predictions, its summary and its ArviZ groups."""
