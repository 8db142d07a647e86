"""The four tallies, each with the formulas of its metrics, and the search for the best threshold."""
