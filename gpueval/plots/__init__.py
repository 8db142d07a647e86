"""Draws plain data with matplotlib, which is imported only once a plot is asked for."""
