"""The study's conditions, and what the 2012 paper reports and claims about them."""

from typing import NamedTuple

PROPOSED, BASELINE, ALL_ZERO = "Proposed", "Tandem", "All-zero mask"
HMM, HMM_TANDEM, TANDEM, IDEAL = "HMM", "HMM + tandem", "Tandem", "Ideal"
TRACKS = "Talkers' tracks"
"""The pitch of ``recipe=accurate``, which the paper does not have."""


class Condition(NamedTuple):
    """A system, and the source of its pitch."""

    system: str
    pitch: str


NOTHING = Condition(ALL_ZERO, "")

_MEASURES = ("snr_gain_db", "accuracy", "hit", "fa", "hit_fa")
TABLES = {
    Condition(system, pitch): dict(zip(_MEASURES, values, strict=True))
    for system, pitch, *values in [
        (PROPOSED, HMM, 16.9, 86.5, 60.0, 7.3, 52.7),
        (PROPOSED, HMM_TANDEM, 16.1, 86.6, 62.0, 8.0, 54.0),
        (BASELINE, HMM_TANDEM, 13.3, 82.7, 63.2, 12.8, 50.4),
        (PROPOSED, TANDEM, 15.2, 84.8, 60.1, 9.3, 50.8),
        (BASELINE, TANDEM, 12.8, 80.9, 60.7, 14.1, 46.6),
    ]
}
"""Tables 1 and 2."""

FIGURE = {
    Condition(system, pitch): {"accuracy": accuracy}
    for system, pitch, accuracy in [
        ("6F", HMM, 88.5),
        ("GFCC_D", HMM, 88.5),
        ("AMS_DD", HMM, 87.2),
        (PROPOSED, HMM, 90.1),
        ("6F", IDEAL, 89.8),
        (PROPOSED, IDEAL, 92.5),
    ]
}
"""The means that the text gives with Figure 1. It does not say why they differ from Table 1's."""


class Claim(NamedTuple):
    """That ``first`` scores higher than ``second`` on a measure or, if ``alike``, much the same."""

    text: str
    first: Condition
    second: Condition
    measure: str
    paper: float | None
    """The difference, if the paper gives it."""
    alike: bool = False


def _features(
    text: str, first: str, second: str, paper: float | None, pitch: str = HMM, alike: bool = False
) -> Claim:
    return Claim(text, Condition(first, pitch), Condition(second, pitch), "accuracy", paper, alike)


def _tables(text: str, first: Condition, second: Condition, *measures: str) -> list[Claim]:
    return [
        Claim(text, first, second, name, round(TABLES[first][name] - TABLES[second][name], 1))
        for name in measures
    ]


_HMM, _BOTH, _BASELINE_BOTH, _OWN, _BASELINE_OWN = TABLES
_THREE = ("snr_gain_db", "accuracy", "hit_fa")

CLAIMS = [
    _features("Proposed beats 6F", PROPOSED, "6F", 1.6),
    _features("Proposed beats GFCC_D", PROPOSED, "GFCC_D", 1.6),
    _features("6F and GFCC_D are alike", "6F", "GFCC_D", 0.0, alike=True),
    _features("6F beats AMS_DD", "6F", "AMS_DD", 1.3),
    _features("GFCC_D beats AMS_DD", "GFCC_D", "AMS_DD", 1.3),
    _features("Proposed beats 6F + AMS_DD", PROPOSED, "6F + AMS_DD", None),
    _features("Adding AMS_DD changes little", "6F + GFCC_D + AMS_DD", PROPOSED, None, alike=True),
    _features("With ideal pitch, 6F beats GFCC_D", "6F", "GFCC_D", None, IDEAL),
    Claim("Ideal pitch beats HMM pitch", Condition(PROPOSED, IDEAL), _HMM, "accuracy", 2.4),
    *_tables("Proposed beats tandem, on tandem pitch", _OWN, _BASELINE_OWN, *_THREE),
    *_tables("Tandem has more false alarms, on tandem pitch", _BASELINE_OWN, _OWN, "fa"),
    *_tables("Proposed beats tandem, on HMM + tandem", _BOTH, _BASELINE_BOTH, *_THREE),
    *_tables("Tandem has more false alarms, on HMM + tandem", _BASELINE_BOTH, _BOTH, "fa"),
    *_tables("An HMM start helps tandem", _BASELINE_BOTH, _BASELINE_OWN, *_THREE[:2]),
    *_tables("An HMM start helps proposed", _BOTH, _OWN, *_THREE[:2]),
    *_tables("HMM pitch beats HMM + tandem", _HMM, _BOTH, "snr_gain_db"),
    *_tables("HMM + tandem beats HMM pitch", _BOTH, _HMM, "hit_fa"),
    *_tables("Proposed on HMM pitch beats tandem alone", _HMM, _BASELINE_OWN, *_THREE),
    _features("Spectral GFCC is alike (our claim)", "6F + SGFCC_D", PROPOSED, None, alike=True),
]
