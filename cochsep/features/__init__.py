"""Descriptions of time-frequency units."""
