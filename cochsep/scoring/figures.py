"""Pictures of a separation and of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.scoring.metrics import UnitCounts
from cochsep.store.atomic import replacing

_RANGE_DB = 70
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#777777"


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format of the path's suffix."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def show_units(
    axes: Axes, values: Tensor, center_hz: Tensor, colours: str, low: float, high: float
) -> None:
    """Show ``(channels, frames)`` against seconds and centre frequency."""
    channels, frames = values.shape
    extent = (-0.5 / FRAME_RATE, (frames - 0.5) / FRAME_RATE, -0.5, channels - 0.5)
    axes.imshow(
        values.numpy(force=True),
        colours,
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=low,
        vmax=high,
    )
    hz = center_hz.numpy(force=True)
    ticks = [
        tick for tick in (100, 250, 500, 1000, 2000, 4000, 8000) if hz[0] <= tick <= hz[-1] + 1
    ]
    axes.set_yticks(np.interp(ticks, hz, np.arange(channels)), map(str, ticks))
    axes.set_ylabel("Centre frequency (Hz)")


def _legend_above(axes: Axes) -> None:
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False, borderaxespad=0
    )


def draw_separation(
    path: Path,
    title: str,
    energy: Tensor,
    center_hz: Tensor,
    pitch_hz: Tensor,
    masks: Mapping[str, Tensor],
    stops_s: Sequence[float],
) -> None:
    """Draw the cochleagram, the pitch tracks and each mask over one time axis."""
    figure = Figure((11, 5 + 2.6 * len(masks)), layout="constrained")
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    top, middle, *bottom = figure.subplots(
        2 + len(masks), sharex=True, height_ratios=[3, 2, *[3] * len(masks)]
    )
    level_db = 10 * torch.log10(energy / energy.max().clamp_min(1e-30) + 1e-12)
    show_units(top, level_db, center_hz, "magma", -_RANGE_DB, 0)
    top.set_title(f"Cochleagram of the mixture (top {_RANGE_DB} dB)", loc="left")
    pitch = pitch_hz.numpy(force=True)
    if "talker1" in masks:
        kinds = {name: np.arange(2)[:, None] == row for row, name in enumerate(masks)}
    else:
        kinds = {"one pitch": (pitch > 0).sum(0) == 1, "two pitches": (pitch > 0).all(0)}
    for (label, chosen), colour in zip(kinds.items(), (_ORANGE, _BLUE), strict=True):
        rows, frames = np.nonzero((pitch > 0) & chosen)
        middle.plot(
            frames / FRAME_RATE, pitch[rows, frames], ".", color=colour, markersize=4, label=label
        )
    middle.set(yscale="log", ylim=(65, 550), ylabel="Pitch (Hz)")
    middle.set_yticks([75, 100, 150, 200, 300, 500], ["75", "100", "150", "200", "300", "500"])
    middle.minorticks_off()
    middle.set_title("Pitch tracks", loc="left")
    _legend_above(middle)
    for axes, (name, mask) in zip(bottom, masks.items(), strict=True):
        show_units(axes, mask, center_hz, "Greys", 0, 1)
        axes.set_title(f"Mask: {name} (black is kept)", loc="left")
    if stops_s:
        bottom[-1].plot(
            stops_s, [len(center_hz) - 4] * len(stops_s), "v", color=_ORANGE, label="detected stop"
        )
        _legend_above(bottom[-1])
    bottom[-1].set_xlabel("Time (s)")
    save_figure(figure, path)


def draw_channel_scores(path: Path, center_hz: Tensor, counts: UnitCounts) -> None:
    """Draw accuracy, HIT and FA by channel, beside the all-zero mask's accuracy."""
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    hz = center_hz.numpy(force=True)
    left.plot(hz, counts.accuracy, color=_BLUE, label="estimate")
    left.plot(hz, counts.of_all_zero_mask().accuracy, "--", color=_GREY, label="all-zero mask")
    right.plot(hz, counts.hit, color=_BLUE, label="HIT")
    right.plot(hz, counts.fa, color=_ORANGE, label="FA")
    for axes, label in ((left, "Accuracy (%)"), (right, "Rate (%)")):
        axes.set(xscale="log", xlabel="Centre frequency (Hz)", ylabel=label)
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)


def draw_snr(path: Path, input_snr_db: Sequence[float], output_snr_db: Sequence[float]) -> None:
    """Draw each mixture's output SNR against its input SNR."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(input_snr_db, output_snr_db, "o", color=_BLUE, markersize=4, label="a mixture")
    axes.axhline(0, linestyle="--", color=_GREY, label="all-zero mask")
    axes.set(xlabel="Input SNR (dB)", ylabel="Output SNR (dB)")
    axes.legend()
    save_figure(figure, path)


def draw_by_local_snr(
    path: Path, systems: Mapping[str, Sequence[Mapping[str, Any]]], keys: Sequence[str]
) -> None:
    """Draw ``e_m``, ``p_el`` or both against local SNR, with a line for each system."""
    figure = Figure((6.5 * len(keys), 4), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for name, rows in systems.items():
            values = [np.nan if row[key] is None else row[key] for row in rows]
            axes.plot([row["local_snr_db"] for row in rows], values, "o-", label=name)
        label = "Stops missed, $E_M$ (%)" if key == "e_m" else "Energy lost, $P_{EL}$ (%)"
        axes.set(xlabel="Local SNR (dB)", ylabel=label, ylim=(0, 100))
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)


def draw_improvements(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Draw each mixture's SI-SNR improvement against the ideal binary mask's, by kind of pair."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    for pair, colour in zip(
        sorted({row["pair"] for row in rows}), (_BLUE, _ORANGE, _GREY), strict=False
    ):
        points = [
            (r["ideal_binary_mask_si_snri_db"], r["si_snri_db"]) for r in rows if r["pair"] == pair
        ]
        axes.plot(*zip(*points, strict=True), "o", color=colour, markersize=4, label=pair)
    axes.axhline(0, linestyle="--", color=_GREY, label="the mixture")
    axes.set(xlabel="SI-SNRi of the ideal binary mask (dB)", ylabel="SI-SNRi (dB)")
    axes.legend()
    save_figure(figure, path)
