"""Inputs in, tally out."""
