"""The results of `evaluate` and `compare`, and their conversions to tables, data frames, JSON and HTML."""
