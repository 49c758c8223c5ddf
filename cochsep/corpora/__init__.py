"""Find, check and mix recordings of speech and noise."""
