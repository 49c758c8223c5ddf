"""The scores of ``task=stops``: what they mean, their table and their figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cochsep.scoring.figures import save_figure
from cochsep.scoring.guide import SI_SNR, STOI, THE_MIXTURE, Guide, Term
from cochsep.scoring.tables import TextTable, columns_of, score_rows, size_rows
from cochsep.tasks.stops.settings import RANKING

GUIDE = Guide(
    separates="speech and its stop consonants (p t k b d g) from noise",
    scores={
        "e_m": Term(
            "Stops missed, E_M (%)",
            "The share of labelled stops with no detection within 25 ms. Lower is better, but read "
            "it with the false stops: a detector that fires every 50 ms misses none.",
        ),
        "false_stops_per_minute": Term(
            "False stops a minute", "Detections that match no labelled stop. Lower is better."
        ),
        "e_f": Term(
            "Noise accepted, E_F (%)",
            "Of the onsets in the noise that the detector considered, the share that it took for "
            "stops. Lower is better, but each detector considers other onsets.",
        ),
        "p_el_per_stop": Term(
            "Energy lost, P_EL (%)",
            "Of a stop's energy that stands above the noise, the share that the mask drops. It is "
            "the mean over the stops that the noise does not wholly cover. Lower is better.",
        ),
        "p_el": Term(
            "Energy lost, pooled (%)",
            "The same share of all stops' energy together, in which loud stops count for more.",
        ),
        "p_nr": Term(
            "Noise residue, P_NR (%)",
            "The share of the separated stops' energy that lies where the noise is the stronger. "
            "Lower is better.",
        ),
        "si_snr_db": SI_SNR,
        "stoi": STOI,
    },
    baselines={
        "Chance": "The stops missed when the labels are moved by 100 ms.",
        "50 ms metronome": "A detector that fires every 50 ms, and so misses no stop.",
        **THE_MIXTURE,
    },
    split=Term("Input SNR (dB)", digits=0),
    group="{} dB SNR",
    tracks="The track speech is the speech without the noise, stops is only its stops' bursts, and "
    "rest is the input less speech.",
    parts=("stops",),
    references="The references are the clean speech, whole and within its labelled releases. In "
    "the mask of the stops, a miss is energy lost, and a false alarm is noise residue or lies "
    "outside every release.",
    figures={
        "local_snr.png": "Stops missed and energy lost, by the SNR over each release and the 30 ms "
        "before it."
    },
)
_BESIDE = {
    "e_m": {"Chance": "shifted_e_m"},
    "si_snr_db": {"The mixture": "si_snr_mixture_db"},
    "stoi": {"The mixture": "stoi_mixture"},
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by SNR, beside chance and the mixture itself."""
    columns, rows = columns_of(summary, RANKING, GUIDE), []
    for key, term in GUIDE.scores.items():
        rows += score_rows([*columns.values()], key, term, _BESIDE.get(key))
    return [TextTable(["Score", *columns], rows + size_rows([*columns.values()]))]


def draw_by_local_snr(
    path: Path, systems: Mapping[str, Sequence[Mapping[str, Any]]], keys: Sequence[str]
) -> None:
    """Draw ``e_m`` or a kind of energy lost against local SNR, with a line for each system."""
    figure = Figure((6.5 * len(keys), 4), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for name, rows in systems.items():
            values = [np.nan if row[key] is None else row[key] for row in rows]
            axes.plot([row["local_snr_db"] for row in rows], values, "o-", label=name)
        axes.set(xlabel="Local SNR (dB)", ylabel=GUIDE.scores[key].label, ylim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)
