"""Joins predictions to their truth by key."""
