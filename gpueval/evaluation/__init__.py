"""Evaluates several models and metrics together: `evaluate`, `compare` and `Accumulator`."""
