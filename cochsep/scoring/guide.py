"""The words that explain a task's scores, tracks and pictures to someone who is new to them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Term(NamedTuple):
    """A score as tables and pages show it. ``label`` includes its unit."""

    label: str
    meaning: str = ""
    digits: int = 1


class Guide(NamedTuple):
    """All that a page says about a task. It is ``GUIDE`` in the task's ``report.py``."""

    separates: str = "the sources"
    """Completes "The model separated ... in 60 mixtures"."""
    scores: Mapping[str, Term] = MappingProxyType({})
    """The scores that a paper would print, by their keys. The main one comes first."""
    baselines: Mapping[str, str] = MappingProxyType({})
    """The meaning of each baseline's name."""
    split: Term = Term("Group", digits=0)
    """The column that ``Ranking.split`` names."""
    group: str = "{}"
    """Makes a heading of one of that column's values."""
    tracks: str = ""
    """What each separated track holds."""
    parts: tuple[str, ...] = ()
    """The tracks that are a part of another. All other tracks add up to the input."""
    references: str = ""
    """What the references hold, and how to read a picture that is drawn against them."""
    figures: Mapping[str, str] = MappingProxyType({})
    """The caption of each file that the task's ``draw`` writes."""


SI_SNR = Term(
    "SI-SNR (dB)",
    "Scale-invariant signal-to-noise ratio: the energy of the clean speech in a track over that of "
    "all else in it. Higher is better.",
)
STOI = Term("STOI", "Short-time objective intelligibility, up to 1. Higher is better.", 3)
THE_MIXTURE = {"The mixture": "The score of the input itself, with nothing separated."}

_PESQ = (
    "Perceptual evaluation of speech quality, from about 1 to 4.6. Higher is better. A set at "
    "8 kHz gets the narrowband kind, which cannot be compared with the wideband one."
)
METRICS = {
    "sdr": Term(
        "SDR (dB)",
        "BSS Eval's signal-to-distortion ratio, which counts every error but a short filter. "
        "Higher is better.",
    ),
    "sir": Term(
        "SIR (dB)",
        "Signal-to-interference ratio, which counts only what is left of the other sources. "
        "Higher is better.",
    ),
    "sar": Term(
        "SAR (dB)",
        "Signal-to-artefact ratio, which counts only sounds that no source made. Higher is better. "
        "The mixture has none, and so gets the ceiling.",
    ),
    "pesq": Term("PESQ, wideband", _PESQ, 2),
    "pesq_narrowband": Term("PESQ, narrowband", _PESQ, 2),
    "estoi": Term("ESTOI", "Extended STOI, which allows for changing noise. Higher is better.", 3),
}
"""The scores that ``metrics=`` offers by name."""


def term_of(guide: Guide, key: str) -> Term:
    """Give a score's term. One that nothing explains, such as a user's own, goes by its key."""
    return guide.scores.get(key) or METRICS.get(key) or Term(key, digits=3)
