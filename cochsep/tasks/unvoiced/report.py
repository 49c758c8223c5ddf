"""The scores of ``task=unvoiced``: what they mean, their table and their figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.scoring.guide import Guide, Term
from cochsep.scoring.metrics import UnitCounts
from cochsep.scoring.tables import TextTable, score_rows, size_rows

GUIDE = Guide(
    separates="one talker's unvoiced speech (sounds such as s, f and t) from another's voice",
    scores={
        "hit_fa": Term(
            "HIT-FA (%)",
            "HIT less FA: 100 is perfect, and 0 is chance. It counts units of time and frequency, "
            "in the frames where just one of the two talkers is voiced.",
        ),
        "hit": Term(
            "HIT (%)",
            "The hit rate: of the units in which the unvoiced talker is the stronger, the share "
            "that the mask keeps. Higher is better.",
        ),
        "fa": Term(
            "FA (%)",
            "The false-alarm rate: of the other units, the share that the mask keeps. Lower is "
            "better.",
        ),
        "accuracy": Term(
            "Accuracy (%)",
            "The share of all those units that the mask gets right. Higher is better.",
        ),
        "output_snr_db": Term(
            "Output SNR (dB)",
            "The signal-to-noise ratio of the separated sound, against the sound of the ideal "
            "mask. Higher is better.",
        ),
        "snr_gain_db": Term(
            "SNR gain (dB)", "The output SNR less that of keeping those frames whole."
        ),
    },
    baselines={
        "All-zero mask": "The scores of keeping nothing. Few units are wanted, so even this has a "
        "high accuracy and a large gain."
    },
    tracks="The track unvoiced has the unvoiced speech, and rest is the input less that. With "
    "recipe=accurate, unvoiced1 and unvoiced2 have each talker's part of it.",
    parts=("unvoiced1", "unvoiced2"),
    references="The reference is the mixture under the ideal mask, which keeps the units where one "
    "talker is unvoiced and stronger than the other, who is voiced. The picture also marks false "
    "alarms in the frames that FA does not count.",
    figures={
        "channels.png": "Accuracy, HIT and FA in each frequency channel.",
        "snr.png": "Each mixture's output SNR against that of keeping its frames whole.",
    },
)


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Set a summary beside that of the all-zero mask."""
    columns = [summary, summary["all_zero_mask"]]
    rows = [row for key, term in GUIDE.scores.items() for row in score_rows(columns, key, term)]
    return [TextTable(("Score", "Estimate", "All-zero mask"), rows + size_rows([summary] * 2))]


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
