"""The scores of ``task=talkers`` as tables."""

from collections.abc import Mapping
from typing import Any

from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_LABELS = {
    "voiced_only": "  without unvoiced speech",
    "ideal_binary_mask": "  ideal binary mask",
    "mixture": "  the mixture",
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Lay a summary out by kind of pair, beside the ideal mask and the mixture itself."""
    known = [group for group in summary["by_pair"] if group["pair"] != "unknown"]
    groups, rows = [{**summary, "pair": "all"}, *(summary["by_pair"] if known else [])], []
    for key, label, digits in (("si_snri_db", "SI-SNRi (dB)", 1), ("stoi", "STOI", 3)):
        rows.append([label, *(score_cell(group, key, digits) for group in groups)])
        for name, other in _LABELS.items():
            rows.append([other, *(cell(group[name][key], digits) for group in groups)])
    return [TextTable(["", *(group["pair"] for group in groups)], rows + size_rows(groups))]
