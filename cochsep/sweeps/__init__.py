"""The ranking of a sweep's jobs."""
