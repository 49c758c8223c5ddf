"""The scores of ``task=unvoiced`` as tables and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.scoring.metrics import UnitCounts
from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_LABELS = {
    "accuracy": "Accuracy (%)",
    "hit": "HIT (%)",
    "fa": "FA (%)",
    "hit_fa": "HIT-FA (%)",
    "output_snr_db": "Output SNR (dB)",
    "snr_gain_db": "SNR gain (dB)",
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Set a summary beside its trivial baselines."""
    rows = [
        [label, score_cell(summary, key), cell(summary["all_zero_mask"][key])]
        for key, label in _LABELS.items()
    ]
    pitch = (
        f"Pitch count right in {cell(summary['pitch_count_accuracy'])} % of frames "
        f"(a constant: {cell(summary['commonest_pitch_count_accuracy'])} %); "
        f"gross errors {cell(summary['gross_pitch_error'])} %"
    )
    notes = [] if summary["pitch_count_accuracy"] is None else [pitch]
    return [TextTable(("", "Estimate", "All-zero mask"), rows + size_rows([summary] * 2), notes)]


def draw_channel_scores(path: Path, center_hz: Tensor, counts: UnitCounts) -> None:
    """Draw accuracy, HIT and FA by channel, beside the all-zero mask's accuracy."""
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    hz = center_hz.numpy(force=True)
    left.plot(hz, counts.accuracy, color=BLUE, label="estimate")
    left.plot(hz, counts.of_all_zero_mask().accuracy, "--", color=GREY, label="all-zero mask")
    right.plot(hz, counts.hit, color=BLUE, label="HIT")
    right.plot(hz, counts.fa, color=ORANGE, label="FA")
    for axes, label in ((left, "Accuracy (%)"), (right, "Rate (%)")):
        axes.set(xscale="log", xlabel="Centre frequency (Hz)", ylabel=label)
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)


def draw_snr(path: Path, input_snr_db: Sequence[float], output_snr_db: Sequence[float]) -> None:
    """Draw each mixture's output SNR against its input SNR."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(input_snr_db, output_snr_db, "o", color=BLUE, markersize=4, label="a mixture")
    axes.axhline(0, linestyle="--", color=GREY, label="all-zero mask")
    axes.set(xlabel="Input SNR (dB)", ylabel="Output SNR (dB)")
    axes.legend()
    save_figure(figure, path)
