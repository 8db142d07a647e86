"""Draws curves, matrices and tables from plain data."""
