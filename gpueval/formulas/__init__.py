"""What metrics are written with: terms, ratios of counts, the tracer, and the registry of metrics."""
