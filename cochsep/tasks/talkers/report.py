"""The scores of ``task=talkers`` as tables and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_LABELS = {
    "voiced_only": "  without unvoiced speech",
    "ideal_binary_mask": "  ideal binary mask",
    "mixture": "  the mixture",
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by kind of pair, beside the ideal mask and the mixture itself."""
    known = [group for group in summary["by_pair"] if group["pair"] != "unknown"]
    groups, rows = [{**summary, "pair": "all"}, *(summary["by_pair"] if known else [])], []
    for key, label, digits in (("si_snri_db", "SI-SNRi (dB)", 1), ("stoi", "STOI", 3)):
        rows.append([label, *(score_cell(group, key, digits) for group in groups)])
        for name, other in _LABELS.items():
            rows.append([other, *(cell(group[name][key], digits) for group in groups)])
    return [TextTable(["", *(group["pair"] for group in groups)], rows + size_rows(groups))]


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
