"""Unvoiced speech from the unvoiced-voiced frames of two-talker mixtures."""
