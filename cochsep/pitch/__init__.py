"""Pitch saliences, the tracker and the Praat reference."""
