"""Separate audio files into an output folder."""
