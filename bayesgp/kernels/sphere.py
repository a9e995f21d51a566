"""Longitudes and latitudes as points in space, between which a stationary kernel is a valid covariance."""

import numpy as np

from bayesgp._types import Array

#: The Earth's mean radius in km.
RADIUS = 6371.0088


def in_space(degrees: Array) -> Array:
    """Turn rows of longitude and latitude into three coordinates in km."""
    longitude, latitude = np.radians(degrees.T)
    ring = np.cos(latitude)
    return RADIUS * np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def spread_in_km(degrees: Array) -> float:
    """Return the rows' standard deviation in each of the surface's two directions, on average."""
    return float(np.sqrt(in_space(degrees).var(axis=0).sum() / 2))


def pull_to_degrees(degrees: Array, d_points: Array) -> Array:
    """Turn a gradient for the result of `in_space` into one for its argument."""
    (longitude, latitude), (x, y, z) = np.radians(degrees.T), d_points.T
    east = y * np.cos(longitude) - x * np.sin(longitude)
    outward = x * np.cos(longitude) + y * np.sin(longitude)
    north = z * np.cos(latitude) - outward * np.sin(latitude)
    return np.radians(RADIUS) * np.column_stack([east * np.cos(latitude), north])
