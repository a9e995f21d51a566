"""Checking, encoding and scaling a user's table."""
