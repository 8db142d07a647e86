"""Reads columns from files of predictions."""
