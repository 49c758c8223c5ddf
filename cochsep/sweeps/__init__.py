"""A sweep's jobs: naming them, finding their results, and ranking them."""
