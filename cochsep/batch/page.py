"""A page for a folder that ``separate`` wrote."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE, frame_count
from cochsep.auditory.resampling import to_analysis_rate
from cochsep.batch.resume_journal import SETTINGS, TABLE, Row
from cochsep.errors import AudioError, CochsepError
from cochsep.formats.audio import FORMATS
from cochsep.formats.decoding import AudioFile
from cochsep.inference.separation import Separation, from_arrays
from cochsep.pages.about import counted, listed, quoted, sentence, the_model
from cochsep.pages.example import Example
from cochsep.pages.listing import LongTable, evenly, file_link
from cochsep.pages.page import HEARD_S, page_html
from cochsep.pages.turns import DOUBTS, clock, timeline
from cochsep.scoring.guide import Guide, Term
from cochsep.store.folder import read_lines
from cochsep.store.requests import read_record
from cochsep.tasks import TASKS, Task
from cochsep.tasks.summary import guide_of

_EXAMPLES, _DOUBTFUL_EXAMPLES = 6, 2
_LONGEST_MASKS_S = 600  # A longer recording's masks would take gigabytes to load.
_STEPS_IN_A_ROW = 300  # In a timeline of the table, which has fewer pixels.
_STATUSES = ("failed", "doubtful", "ok")
_COLUMNS = {
    "id": Term("Recording"),
    "status": Term("Status"),
    "cause": Term("Why"),
    "talkers": Term("Talkers"),
    "turns": Term("Who speaks when"),
    "duration_s": Term("Length (s)"),
    "tracks": Term("Whole tracks"),
}
_UNREADABLE = (CochsepError, OSError, ValueError, LookupError, EOFError, BadZipFile, ZlibError)


def is_separated(folder: Path) -> bool:
    """Say whether ``separate`` has written results here."""
    return (folder / TABLE).is_file()


def _files(folder: Path, row: Row, *suffixes: str) -> list[Path]:
    return [folder / name for name in row["outputs"] if PurePosixPath(name).suffix in suffixes]


def _tracks(folder: Path, row: Row) -> dict[str, Path]:
    """Give each source's file. ``saved`` and ``outputs`` both list the sources first."""
    files = _files(folder, row, *(form.suffix for form in FORMATS.values()))
    return dict(zip(row["saved"], files, strict=False))


def _arrays(folder: Path, row: Row, is_wanted: Callable[[str], bool]) -> dict[str, Tensor]:
    """Read some of a result's stored arrays, and leave the others on disk."""
    for file in _files(folder, row, ".npz"):
        with np.load(file) as stored:
            return {name: torch.from_numpy(stored[name]) for name in stored if is_wanted(name)}
    return {}


def _speaking(folder: Path, row: Row) -> dict[str, Tensor]:
    """Read who speaks when, from the analysis or else from the RTTM file."""
    if row.get("talkers") is None:
        return {}
    if arrays := _arrays(folder, row, lambda name: name.startswith("speaking_")):
        return {name.removeprefix("speaking_"): frames for name, frames in arrays.items()}
    speaking: dict[str, Tensor] = {}
    frames = frame_count(round(row["duration_s"] * SAMPLE_RATE))
    for file in _files(folder, row, ".rttm"):
        for fields in map(str.split, file.read_text("utf-8").splitlines()):
            start_s, length_s, name = float(fields[3]), float(fields[4]), fields[7]
            first, end = (round(FRAME_RATE * s + 0.4) for s in (start_s, start_s + length_s))
            speaking.setdefault(name, torch.zeros(frames, dtype=torch.bool))[first:end] = True
    return dict(sorted(speaking.items()))


def _start(path: Path, seconds: float, place: Mapping[str, Any]) -> Tensor:
    """Read a file's start at 16 kHz, mixed down unless the model keeps its audio channels."""
    start_s, average = place.get("start_s") or 0.0, place.get("channels", 1) == 1
    with AudioFile(path, place.get("track")) as file:
        blocks = list(file.read(place.get("channel"), start_s, start_s + seconds, average=average))
        waveform = to_analysis_rate(torch.cat(blocks, -1), file.sample_rate)
    return F.pad(waveform, (0, round(seconds * SAMPLE_RATE) - waveform.shape[-1]))


def _result(folder: Path, row: Row, seconds: float) -> Separation:
    """Read the start of a result's tracks, and what its picture needs."""
    speaking, whole = _speaking(folder, row), {"channels": row.get("channels", 1)}
    has_masks = not speaking and row["duration_s"] <= _LONGEST_MASKS_S
    starts = ("pitch_hz", "stop_times_s", "center_hz_", *["mask_"] * has_masks)
    return replace(
        from_arrays(_arrays(folder, row, lambda name: name.startswith(starts))),
        sources={name: _start(file, seconds, whole) for name, file in _tracks(folder, row).items()},
        speaking=speaking,
        findings={} if row.get("talkers") is None else {"talkers": torch.tensor(row["talkers"])},
        doubts=dict.fromkeys(row.get("doubts") or (), torch.tensor(True)),
    )


def _example(folder: Path, row: Row, settings: Mapping[str, Any], guide: Guide) -> Example:
    seconds, title = min(HEARD_S, row["duration_s"]), row["id"]
    result = _result(folder, row, seconds)
    segment = {key: value for key, value in (row["segment"] or {}).items() if value is not None}
    place = {**settings, **{k: row[k] for k in ("channel", "channels") if k in row}, **segment}
    try:
        mixture = _start(Path(row["path"]), seconds, place) * row.get("gain", 1)
    except AudioError:
        if not result.sources:
            raise
        tracks = [one for name, one in result.sources.items() if name not in guide.parts]
        mixture = torch.stack(torch.broadcast_tensors(*tracks or result.sources.values())).sum(0)
        title += " (its input is away, so the mixture is the sum of its tracks)"
    return Example(title, mixture, result, id=row["id"]).start(HEARD_S, row["duration_s"])


def _status(row: Row) -> str:
    return "failed" if row["status"] != "ok" else "doubtful" if row.get("doubts") else "ok"


def _to_hear(done: list[Row]) -> list[Row]:
    """Choose recordings from across the folder, with some of the doubtful ones among them."""
    doubtful = [row for row in done if row["status"] == "doubtful"]
    others = [row for row in done if row["status"] == "ok"]
    chosen = evenly(doubtful, max(_DOUBTFUL_EXAMPLES, _EXAMPLES - len(others)))
    return chosen + evenly(others, _EXAMPLES - len(chosen))


def _about(rows: list[Row], done: list[Row], settings: Mapping[str, Any], guide: Guide) -> str:
    model = the_model(settings.get("model_id") or (rows[0].get("model_id") if rows else None))
    did = "gave the features of" if "features" in settings else f"separated {guide.separates}, in"
    inputs = listed(quoted(row["input"]) for row in rows if row.get("input")) or "its input"
    length = clock(sum(row["duration_s"] for row in done))
    text = sentence(f"{model} {did} {counted(len(done), 'recording')} ({length}) from {inputs}")
    counts = Counter(row["status"] for row in rows)
    if counts["doubtful"]:
        text += f" The talkers are in doubt in {counts['doubtful']:,} of them."
    if counts["failed"]:
        text += f" {counted(counts['failed'], 'other recording' if done else 'recording')} failed."
    return f"{text} There are no references here, so nothing is scored."


def _listing(folder: Path, rows: list[Row], output: Path) -> LongTable:
    def more(row: Mapping[str, Any]) -> dict[str, Any]:
        tracks = _tracks(folder, dict(row)).items()
        cells: dict[str, Any] = {
            "tracks": [file_link(name, file, output) for name, file in tracks if file.is_file()],
            "cause": row.get("cause") or ", ".join(row.get("doubts") or ()),
        }
        with suppress(*_UNREADABLE):
            cells["turns"] = timeline(_speaking(folder, dict(row)), _STEPS_IN_A_ROW)
        return cells

    note = f"Any failures come first, then any doubts. {TABLE} has every recording."
    return LongTable("Recordings", rows, _COLUMNS, note, more)


def _glossary(done: list[Row]) -> dict[str, str]:
    meanings = {name: DOUBTS.get(name, "") for row in done for name in row.get("doubts") or ()}
    if followed := [row for row in done if row.get("talkers") is not None]:
        meanings[_COLUMNS["turns"].label] = (
            "A line of bars for each talker, from the start of the recording to its end."
            if any({"analysis", "rttm"} & {*row["saved"]} for row in followed)
            else "The turns were not saved. To see them, add analysis or rttm to save=."
        )
    return meanings


def folder_page(folder: Path, output: Path) -> bytes:
    """List a folder's recordings and play a few of them, on a page that will be in ``output``."""
    rows = [row for row in read_lines(folder / TABLE) if isinstance(row, dict) and "status" in row]
    rows = [row | {"status": _status(row)} for row in rows]
    rows.sort(key=lambda row: _STATUSES.index(row["status"]))
    done = [row for row in rows if row["status"] != "failed"]
    settings = read_record(folder / SETTINGS)
    guide = guide_of(Task(settings["task"])) if settings.get("task") in TASKS else Guide()
    examples, notes = [], []
    for row in _to_hear(done):
        try:
            examples.append(_example(folder, row, settings, guide))
        except _UNREADABLE as error:
            notes.append(f"{row['id']} cannot be played: {error}")
    return page_html(
        f"Recordings in {folder.resolve().name}",
        _about(rows, done, settings, guide),
        listing=_listing(folder, rows, output),
        notes=notes,
        glossary=_glossary(done),
        examples=examples,
        guide=guide,
    )
