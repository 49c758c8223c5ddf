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


def _cell(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def print_scores(summary: Mapping[str, Any], title: str) -> None:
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
