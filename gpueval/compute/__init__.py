"""Takes columns through the passes of a back end, and returns a tally."""
