"""Draws with matplotlib. Nothing here is imported until a plot is asked for."""
