"""Rows that do not fit at once: each pass runs on parts of them, and the results add."""
