"""Scores as a table in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Column, Table

_LABELS = {
    "accuracy": "Accuracy (%)",
    "hit": "HIT (%)",
    "fa": "FA (%)",
    "hit_fa": "HIT-FA (%)",
    "output_snr_db": "Output SNR (dB)",
    "snr_gain_db": "SNR gain (dB)",
}
_STOP_LABELS = {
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
_TALKER_REFERENCES = {
    "voiced_only": "  without unvoiced speech",
    "ideal_binary_mask": "  ideal binary mask",
    "mixture": "  the mixture",
}


def _cell(value: float | None, digits: int = 1) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def print_unvoiced(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary beside its trivial baselines."""
    table = Table("", Column("Estimate", justify="right"), Column("All-zero mask", justify="right"))
    for key, label in _LABELS.items():
        table.add_row(label, _cell(summary[key]), _cell(summary["all_zero_mask"][key]))
    console = Console(markup=False, highlight=False)
    console.print(title, table, sep="\n")
    if summary["pitch_count_accuracy"] is not None:
        console.print(
            f"Pitch count right in {_cell(summary['pitch_count_accuracy'])} % of frames "
            f"(a constant: {_cell(summary['commonest_pitch_count_accuracy'])} %); "
            f"gross errors {_cell(summary['gross_pitch_error'])} %"
        )


def print_stops(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary by overall SNR and by local SNR, beside its trivial baselines."""
    groups = summary["by_snr"]
    if len(groups) > 6:  # Premixed sets can have any SNR; scores.json has each.
        groups = [{**summary, "snr_db": "all"}]
    overall = Table(
        "SNR (dB)", *(Column(str(group["snr_db"]), justify="right") for group in groups)
    )
    for key, label in _STOP_LABELS.items():
        overall.add_row(label, *(_cell(group[key], 3 if "stoi" in key else 1) for group in groups))
    local = Table(
        "Local SNR (dB)",
        *(Column(name, justify="right") for name in ("Stops", "E_M (%)", "P_EL (%)")),
    )
    for row in summary["by_local_snr"]:
        local.add_row(row["local_snr_db"], str(row["stops"]), _cell(row["e_m"]), _cell(row["p_el"]))
    Console(markup=False, highlight=False).print(title, overall, local, sep="\n")


def print_talkers(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary by kind of pair, beside the ideal mask and the mixture itself."""
    known = [group for group in summary["by_pair"] if group["pair"] != "unknown"]
    groups = [{**summary, "pair": "all"}, *(summary["by_pair"] if known else [])]
    table = Table("", *(Column(f"{g['pair']} ({g['mixtures']})", justify="right") for g in groups))
    for key, label, digits in (("si_snri_db", "SI-SNRi (dB)", 1), ("stoi", "STOI", 3)):
        table.add_row(label, *(_cell(group[key], digits) for group in groups))
        for name, other in _TALKER_REFERENCES.items():
            table.add_row(other, *(_cell(group[name][key], digits) for group in groups))
    Console(markup=False, highlight=False).print(title, table, sep="\n")


PRINTERS = {"unvoiced": print_unvoiced, "stops": print_stops, "talkers": print_talkers}
"""How to print each task's summary under a title."""
