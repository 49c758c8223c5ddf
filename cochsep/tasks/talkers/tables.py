"""The scores of ``task=talkers`` in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.table import Column, Table

from cochsep.scoring.means import undefined_notes
from cochsep.scoring.tables import cell, print_plainly

_LABELS = {
    "voiced_only": "  without unvoiced speech",
    "ideal_binary_mask": "  ideal binary mask",
    "mixture": "  the mixture",
}


def show(summary: Mapping[str, Any], title: str) -> None:
    """Print a summary by kind of pair, beside the ideal mask and the mixture itself."""
    known = [group for group in summary["by_pair"] if group["pair"] != "unknown"]
    groups = [{**summary, "pair": "all"}, *(summary["by_pair"] if known else [])]
    table = Table("", *(Column(f"{g['pair']} ({g['mixtures']})", justify="right") for g in groups))
    for key, label, digits in (("si_snri_db", "SI-SNRi (dB)", 1), ("stoi", "STOI", 3)):
        table.add_row(label, *(cell(group[key], digits) for group in groups))
        for name, other in _LABELS.items():
            table.add_row(other, *(cell(group[name][key], digits) for group in groups))
    print_plainly(title, table, *undefined_notes(summary))
