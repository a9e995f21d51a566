"""Integrating the function out under any likelihood: exactly, or by expectation propagation."""
