"""The scores of ``task=unvoiced`` as tables."""

from collections.abc import Mapping
from typing import Any

from cochsep.scoring.tables import TextTable, cell, score_cell, size_rows

_LABELS = {
    "accuracy": "Accuracy (%)",
    "hit": "HIT (%)",
    "fa": "FA (%)",
    "hit_fa": "HIT-FA (%)",
    "output_snr_db": "Output SNR (dB)",
    "snr_gain_db": "SNR gain (dB)",
}


def tables(summary: Mapping[str, Any]) -> list[TextTable]:
    """Set a summary beside its trivial baselines."""
    rows = [
        [label, score_cell(summary, key), cell(summary["all_zero_mask"][key])]
        for key, label in _LABELS.items()
    ]
    pitch = (
        f"Pitch count right in {cell(summary['pitch_count_accuracy'])} % of frames "
        f"(a constant: {cell(summary['commonest_pitch_count_accuracy'])} %); "
        f"gross errors {cell(summary['gross_pitch_error'])} %"
    )
    notes = [] if summary["pitch_count_accuracy"] is None else [pitch]
    return [TextTable(("", "Estimate", "All-zero mask"), rows + size_rows([summary] * 2), notes)]
