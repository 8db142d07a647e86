"""Plots and the HTML report. Nothing here is imported until it is asked for."""
