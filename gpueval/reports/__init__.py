"""What `evaluate` and `compare` return, and its forms as a table, a data frame, JSON or a page."""
