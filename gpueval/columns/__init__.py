"""Describes any array-like input as a `Column`, which either back end can read."""
