"""The scores of ``task=unvoiced`` in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.table import Column, Table

from cochsep.scoring.means import undefined_notes
from cochsep.scoring.tables import cell, print_plainly

_LABELS = {
    "accuracy": "Accuracy (%)",
    "hit": "HIT (%)",
    "fa": "FA (%)",
    "hit_fa": "HIT-FA (%)",
    "output_snr_db": "Output SNR (dB)",
    "snr_gain_db": "SNR gain (dB)",
}


def show(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary beside its trivial baselines."""
    table = Table("", Column("Estimate", justify="right"), Column("All-zero mask", justify="right"))
    for key, label in _LABELS.items():
        table.add_row(label, cell(summary[key]), cell(summary["all_zero_mask"][key]))
    print_plainly(title, table, *undefined_notes(summary))
    if summary["pitch_count_accuracy"] is not None:
        print_plainly(
            f"Pitch count right in {cell(summary['pitch_count_accuracy'])} % of frames "
            f"(a constant: {cell(summary['commonest_pitch_count_accuracy'])} %); "
            f"gross errors {cell(summary['gross_pitch_error'])} %"
        )
