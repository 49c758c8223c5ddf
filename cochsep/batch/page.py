"""A page for a folder that ``separate`` wrote."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import to_analysis_rate
from cochsep.batch.resume_journal import SETTINGS, TABLE, Row
from cochsep.errors import AudioError, CochsepError
from cochsep.formats.audio import FORMATS
from cochsep.formats.decoding import AudioFile
from cochsep.inference.separation import Separation, from_arrays
from cochsep.pages.example import Example
from cochsep.pages.page import HEARD_S, LongTable, evenly, page_html
from cochsep.scoring.estimates import Analysis
from cochsep.scoring.tables import TextTable
from cochsep.store.folder import read_lines
from cochsep.store.requests import read_record

_EXAMPLES = 6
_LONGEST_ANALYSIS_S = 600  # A longer recording's masks would take gigabytes to load.
_SHOWN = ("id", "status", "duration_s", "cause", "path")


def is_separated(folder: Path) -> bool:
    """Say whether ``separate`` has written results here."""
    return (folder / TABLE).is_file()


def _start(path: Path, seconds: float, place: Mapping[str, Any]) -> Tensor:
    start_s = place.get("start_s") or 0.0
    with AudioFile(path, place.get("track")) as file:
        blocks = list(file.read(place.get("channel"), start_s, start_s + seconds))
        waveform = to_analysis_rate(torch.cat(blocks), file.sample_rate)
    return F.pad(waveform, (0, round(seconds * SAMPLE_RATE) - len(waveform)))


def _example(folder: Path, row: Row, settings: Mapping[str, Any]) -> Example:
    seconds, suffixes = min(HEARD_S, row["duration_s"]), {form.suffix for form in FORMATS.values()}
    files = [PurePosixPath(name) for name in row["outputs"]]
    # The sources lead both lists, in the same order.
    audio = zip(row["saved"], (file for file in files if file.suffix in suffixes), strict=False)
    sources = {name: _start(folder / file, seconds, {}) for name, file in audio}
    result, title = Separation(sources), row["id"]
    arrays = next((folder / file for file in files if file.suffix == ".npz"), None)
    if arrays and row["duration_s"] <= _LONGEST_ANALYSIS_S:
        result = replace(from_arrays(Analysis(arrays).arrays), sources=sources)
    segment = {key: value for key, value in (row["segment"] or {}).items() if value is not None}
    try:
        mixture = _start(Path(row["path"]), seconds, {**settings, **segment}) * row.get("gain", 1)
    except AudioError:
        if not sources:
            raise
        mixture = torch.stack(list(sources.values())).sum(0)
        title += " (its input is away, so the mixture is the sum of its tracks)"
    return Example(title, mixture, result).start(HEARD_S, row["duration_s"])


def folder_page(folder: Path) -> bytes:
    """List a folder's recordings, failures first, and play a few from across it."""
    rows = [row for row in read_lines(folder / TABLE) if isinstance(row, dict) and "status" in row]
    done, settings = [row for row in rows if row["status"] == "ok"], read_record(folder / SETTINGS)
    examples, notes = [], ["There are no references here, so nothing is scored."]
    for row in evenly(done, _EXAMPLES):
        try:
            examples.append(_example(folder, row, settings))
        except (CochsepError, OSError) as error:
            notes.append(f"{row['id']} cannot be played: {error}")
    counts = Counter(row["status"] for row in rows)
    facts: dict[str, object] = {
        "Recordings separated": counts["ok"],
        "Recordings that failed": len(rows) - counts["ok"],
        "Minutes of audio": f"{sum(row['duration_s'] for row in done) / 60:.1f}",
        **{name: settings[name] for name in ("task", "model_id") if name in settings},
    }
    table = TextTable(("", ""), [(name, str(value)) for name, value in facts.items()], notes)
    listed = [{k: row.get(k) for k in _SHOWN} for row in sorted(rows, key=lambda r: r["status"])]
    return page_html(str(folder), [table], examples, LongTable("Recordings", listed))
