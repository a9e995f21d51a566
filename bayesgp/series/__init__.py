"""Forecasts of the training rows from earlier ones, which both scores and weights rest on."""
