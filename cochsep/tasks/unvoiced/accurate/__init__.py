"""``recipe=accurate``: separate the talkers first, and judge each track's voicing on its own."""
