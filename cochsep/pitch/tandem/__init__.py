"""Hu and Wang's (2010) tandem algorithm: pitch from masks and masks from pitch, in turn."""
