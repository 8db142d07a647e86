"""Confidence intervals for `evaluate`, and paired tests for `compare`. docs/intervals.md has the formulas."""
