"""The scores of ``task=stops`` in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.table import Column, Table

from cochsep.scoring.means import undefined_notes
from cochsep.scoring.tables import cell, print_plainly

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


def show(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary by overall SNR and by local SNR, beside its trivial baselines."""
    groups = summary["by_snr"]
    if len(groups) > 6:  # Premixed sets can have any SNR; scores.json has each.
        groups = [{**summary, "snr_db": "all"}]
    overall = Table(
        "SNR (dB)", *(Column(str(group["snr_db"]), justify="right") for group in groups)
    )
    for key, label in _LABELS.items():
        overall.add_row(label, *(cell(group[key], 3 if "stoi" in key else 1) for group in groups))
    local = Table(
        "Local SNR (dB)",
        *(Column(name, justify="right") for name in ("Stops", "E_M (%)", "P_EL (%)")),
    )
    for row in summary["by_local_snr"]:
        local.add_row(row["local_snr_db"], str(row["stops"]), cell(row["e_m"]), cell(row["p_el"]))
    print_plainly(title, overall, local, *undefined_notes(summary))
