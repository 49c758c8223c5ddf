"""A track for each of two talkers."""
