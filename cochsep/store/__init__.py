"""What is kept on disk: atomic files, locks, digests, the cache, model folders and run records."""
