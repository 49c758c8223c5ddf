"""The scores of ``task=talkers``: what they mean, their table and their figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.scoring.guide import STOI, THE_MIXTURE, Guide, Term
from cochsep.scoring.tables import TextTable, columns_of, score_rows, size_rows
from cochsep.tasks.talkers.settings import RANKING

GUIDE = Guide(
    separates="the talkers from each other",
    scores={
        "si_snri_db": Term(
            "SI-SNRi (dB)",
            "How much separation improves the scale-invariant signal-to-noise ratio, which is the "
            "energy of a talker in their track over that of all else in it. It is the mean over "
            "both talkers. Higher is better.",
        ),
        "stoi": STOI,
    },
    baselines={
        "Ideal binary mask": "The score of giving each unit of time and frequency to whoever is "
        "the stronger in it, which takes the clean sources.",
        **THE_MIXTURE,
    },
    split=Term("Pair"),
    tracks="Each talker has a track, and rest is the input less all of them.",
    references="Each reference is the clean talker who fits that track better.",
    figures={"si_snri.png": "Each mixture's SI-SNRi against that of its ideal binary mask."},
)


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by kind of pair, beside the ideal mask and the mixture itself."""
    columns, rows = columns_of(summary, RANKING, GUIDE), []
    for key, term in GUIDE.scores.items():
        others = {"Ideal binary mask": f"ideal_binary_mask.{key}", "The mixture": f"mixture.{key}"}
        rows += score_rows([*columns.values()], key, term, others)
    return [TextTable(["Score", *columns], rows + size_rows([*columns.values()]))]


def draw_improvements(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw each mixture's SI-SNR improvement against the ideal binary mask's, by kind of pair."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    for pair, colour in zip(
        sorted({row["pair"] for row in rows}), (BLUE, ORANGE, GREY), strict=False
    ):
        points = [
            (r["ideal_binary_mask_si_snri_db"], r["si_snri_db"]) for r in rows if r["pair"] == pair
        ]
        axes.plot(*zip(*points, strict=True), "o", color=colour, markersize=4, label=pair)
    axes.axhline(0, linestyle="--", color=GREY, label="the mixture")
    axes.set(xlabel="SI-SNRi of the ideal binary mask (dB)", ylabel="SI-SNRi (dB)")
    axes.legend()
    save_figure(figure, path)
