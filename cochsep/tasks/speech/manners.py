"""The manners of articulation into which the auditory network classifies each frame."""

from cochsep.formats.alphabets import STOPS

# The other classes teach the network what is not a stop. The last is for all remaining phones.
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
"""The fricatives and the affricates."""
NOISY_MANNERS, SILENT_MANNERS = [0, 1, 3, 4, 5], [2, 7]
EVENTS = 1 + len(MANNERS)
"""Per frame: the log odds that a stop starts, then a logit for each manner."""
