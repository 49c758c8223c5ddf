"""Optimize a network: the one trainer, its optimizer, losses and curves."""
