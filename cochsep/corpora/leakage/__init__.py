"""Detect test data that a model was trained on."""
