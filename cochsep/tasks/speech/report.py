"""The scores of ``task=speech``: what they mean, their table and their figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY, save_figure
from cochsep.scoring.guide import SI_SNR, STOI, THE_MIXTURE, Guide, Term
from cochsep.scoring.tables import TextTable, cell, columns_of, score_rows, size_rows
from cochsep.tasks.speech.settings import RANKING

_WORSE = "Made worse (%)"
GUIDE = Guide(
    separates="speech from noise",
    scores={
        "si_snr_db": SI_SNR,
        "si_snri_db": Term("SI-SNRi (dB)", "The improvement: SI-SNR less that of the mixture."),
        "stoi": STOI,
    },
    baselines={
        **THE_MIXTURE,
        _WORSE: "The share of the mixtures that score lower after separation than before it.",
    },
    split=Term("Input SNR (dB)", digits=0),
    group="{} dB SNR",
    tracks="The track speech is the input without its noise, and rest is what was taken away.",
    references="The reference is the clean speech, with any echoes of its room.",
    figures={"snr.png": "Each mixture's SI-SNR after separation, against that before it."},
)
_SHARE_WORSE = {"si_snr_db": "worse_si_snr_percent", "stoi": "worse_stoi_percent"}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by SNR, beside the mixture's own scores."""
    headings = columns_of(summary, RANKING, GUIDE)
    columns, rows = [*headings.values()], []
    for key, term in GUIDE.scores.items():
        rows += score_rows(columns, key, term, {"The mixture": f"mixture_{key}"})
        if worse := _SHARE_WORSE.get(key):
            rows.append([f"  {_WORSE}", *(cell(column[worse], 0) for column in columns)])
    return [TextTable(["Score", *headings], rows + size_rows(columns))]


def draw_scores(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw each mixture's SI-SNR after denoising against that before."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    before, after = ([row[key] for row in rows] for key in ("mixture_si_snr_db", "si_snr_db"))
    axes.plot(before, after, "o", color=BLUE, markersize=4, label="a mixture")
    axes.axline((0, 0), slope=1, linestyle="--", color=GREY, label="no change")
    axes.set(xlabel="SI-SNR of the mixture (dB)", ylabel="SI-SNR of the speech (dB)")
    axes.legend()
    save_figure(figure, path)
