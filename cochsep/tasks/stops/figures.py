"""Pictures of the scores of ``task=stops``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cochsep.scoring.figures import save_figure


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
