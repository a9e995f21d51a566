"""Rows in time: forecast scores, and what the residuals say in time order."""
