"""Speakers, mixtures, noises and partitions."""
