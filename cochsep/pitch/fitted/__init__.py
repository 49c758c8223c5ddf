"""A correlogram tracker whose scores are fitted to speech, with no neural network."""
