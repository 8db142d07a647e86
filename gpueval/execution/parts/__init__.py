"""Rows that do not fit at once: each pass runs on parts of them, and the results are combined.

Sorting cannot be combined in that way. So each part becomes a sorted run, the runs are cut into ranges of
scores, and each range is sorted again and scanned from the counts above it.
"""
