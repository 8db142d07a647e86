"""Several models and metrics in one report."""
