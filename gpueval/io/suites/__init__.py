"""Data sets times models times metrics, with gates for a model's CI."""
