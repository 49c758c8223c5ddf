"""Audio files, corpora and mixtures."""
