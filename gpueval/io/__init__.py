"""Reads users' files, suites and saved results."""
