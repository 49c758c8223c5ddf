"""The manners of articulation that the auditory network names in each frame."""

from cochsep.formats.alphabets import STOPS

# Naming the other manners too teaches the network what a stop is not. The last takes the rest.
MANNERS = (
    STOPS[:3],
    STOPS[3:],
    tuple(f"{stop}cl" for stop in STOPS),
    ("ch", "jh"),
    ("s", "z", "sh", "zh"),
    ("f", "v", "th", "dh", "hh", "hv"),
    ("m", "n", "ng", "em", "en", "eng", "nx"),
    ("", "sil", "sp", "spn", "h#", "pau", "epi", "+nsn+", "+spn+"),
    (),
)
RELEASE_MANNERS = slice(0, 2)
FRICATIVE_MANNERS = slice(3, 6)
"""Affricates too."""
NOISY_MANNERS, SILENT_MANNERS = [0, 1, 3, 4, 5], [2, 7]
EVENTS = 1 + len(MANNERS)
"""Per frame: the log odds that a stop starts, then a logit for each manner."""
