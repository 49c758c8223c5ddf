"""Devices, precision, worker processes and progress."""
