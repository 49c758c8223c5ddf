"""Pictures of the scores of ``task=talkers``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure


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
