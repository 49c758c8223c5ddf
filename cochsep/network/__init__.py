"""The learned front end: its cues, its layers and the network."""
