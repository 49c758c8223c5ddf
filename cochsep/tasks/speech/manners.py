"""The manners of articulation into which the auditory network classifies each frame."""

from typing import NamedTuple, Self

from torch import Tensor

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
EVENTS = 1 + len(MANNERS)
"""Per frame: the log odds that a stop starts, then a logit for each manner."""


class Sounds(NamedTuple):
    """The probability in each frame of three kinds of sound."""

    release: Tensor
    fricative: Tensor
    """Affricates too."""
    silent: Tensor
    """A closure or a pause."""

    @classmethod
    def of(cls, events: Tensor) -> Self:
        """Read the network's ``(..., EVENTS)``. A list as an index would make a GPU wait."""
        manner = events[..., 1:].softmax(-1)
        release, fricative = manner[..., RELEASE_MANNERS].sum(-1), manner[..., 3:6].sum(-1)
        return cls(release, fricative, manner[..., 2] + manner[..., 7])
