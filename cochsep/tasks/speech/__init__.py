"""Denoising: speech from whatever else a recording holds."""
