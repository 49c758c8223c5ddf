"""Random training audio: talkers in rooms, with noise."""
