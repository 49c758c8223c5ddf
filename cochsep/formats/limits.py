"""The largest recording that is taken. Importing this needs no library for audio files."""

MOST_CHANNELS = 64
LONGEST_S = 48 * 3600
