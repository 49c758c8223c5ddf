"""The limits on a recording's size. This module imports no audio library."""

MOST_CHANNELS = 64
LONGEST_S = 48 * 3600
