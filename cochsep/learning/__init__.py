"""Optimise a network: the one trainer, its optimiser, losses and curves."""
