"""Stop consonants and voiced speech from noise."""
