"""Speech from noise, and its stop consonants."""
