"""Reports over rows that arrive in batches."""
