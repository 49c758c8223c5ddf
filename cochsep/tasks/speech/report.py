"""The scores of ``task=speech`` as tables and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY, save_figure
from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_MOST_COLUMNS = 6  # Stored pairs can have any SNR; scores.json has each.


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by SNR, beside the mixture's own scores."""
    by_snr = summary["by_snr"] if 1 < len(summary["by_snr"]) <= _MOST_COLUMNS else []
    groups, rows = [summary, *by_snr], []
    for key, label, digits in (("si_snr_db", "SI-SNR (dB)", 1), ("stoi", "STOI", 3)):
        worse = f"worse_{key.removesuffix('_db')}_percent"
        rows.append([label, *(score_cell(group, key, digits) for group in groups)])
        rows.append(["  the mixture", *(cell(g[f"mixture_{key}"], digits) for g in groups)])
        rows.append(["  made worse (%)", *(cell(group[worse], 0) for group in groups)])
    heading = ["", "all", *(f"{group['snr_db']} dB" for group in by_snr)]
    return [TextTable(heading, rows + size_rows(groups))]


def draw_scores(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw each recording's SI-SNR after denoising against that before."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    before, after = ([row[key] for row in rows] for key in ("mixture_si_snr_db", "si_snr_db"))
    axes.plot(before, after, "o", color=BLUE, markersize=4, label="a recording")
    axes.axline((0, 0), slope=1, linestyle="--", color=GREY, label="no change")
    axes.set(xlabel="SI-SNR of the mixture (dB)", ylabel="SI-SNR of the speech (dB)")
    axes.legend()
    save_figure(figure, path)
