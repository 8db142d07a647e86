"""Columns from files of predictions."""
