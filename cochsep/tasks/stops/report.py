"""The scores of ``task=stops`` as tables and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cochsep.scoring.figures import save_figure
from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_LABELS = {
    "e_m": "Stops missed, E_M (%)",
    "false_stops_per_minute": "False stops a minute",
    "metronome_e_m": "  50 ms metronome: E_M (%)",
    "metronome_false_stops_per_minute": "  50 ms metronome: false stops",
    "e_f": "Noise accepted, E_F (%)",
    "p_el": "Energy lost, P_EL (%)",
    "p_nr": "Noise residue, P_NR (%)",
    "p_outside": "Energy outside releases (%)",
    "si_snr_db": "SI-SNR (dB)",
    "si_snr_voiced_db": "  voiced speech alone",
    "si_snr_mixture_db": "  the mixture",
    "stoi": "STOI",
    "stoi_voiced": "  voiced speech alone",
    "stoi_mixture": "  the mixture",
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by overall SNR and by local SNR, beside its trivial baselines."""
    groups = summary["by_snr"]
    if len(groups) > 6:  # Premixed sets can have any SNR; scores.json has each.
        groups = [{**summary, "snr_db": "all"}]
    overall = [
        [label, *(score_cell(group, key, 3 if "stoi" in key else 1) for group in groups)]
        for key, label in _LABELS.items()
    ]
    local = [
        [row["local_snr_db"], str(row["stops"]), cell(row["e_m"]), cell(row["p_el"])]
        for row in summary["by_local_snr"]
    ]
    return [
        TextTable(["SNR (dB)", *(str(g["snr_db"]) for g in groups)], overall + size_rows(groups)),
        TextTable(("Local SNR (dB)", "Stops", "E_M (%)", "P_EL (%)"), local),
    ]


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
