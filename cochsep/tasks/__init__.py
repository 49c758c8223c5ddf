"""Whole systems: their models, training and evaluation."""
