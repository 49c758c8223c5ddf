"""Separate audio files into an output folder."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.data.audio import read_audio, write_audio
from cochsep.data.inputs import assign_ids, find_inputs, full_path
from cochsep.data.storage import replacing
from cochsep.errors import AudioError, ConfigError
from cochsep.progress import progress
from cochsep.separator import Separation, Separator
from cochsep.tasks.chunks import batch_samples

ANALYSIS_FORMAT_VERSION = 1
_BATCHES_READ_AHEAD = 8  # Enough to find recordings of similar length.

Row = dict[str, Any]


class _Recording(NamedTuple):
    id: str
    path: Path
    waveform: Tensor
    sample_rate: int


def separate_files(
    separator: Separator, source: Path, output: Path, *, plot: bool = False
) -> list[Row]:
    """Separate a file, a tree or a list, and give this run's rows of ``results.jsonl``.

    A file that cannot be read costs only itself. Rows of earlier runs into ``output`` are kept.
    """
    found = find_inputs(source)
    table = output / "results.jsonl"
    rows = _read_rows(table)
    if any(
        row["status"] == "ok" and row["model_id"] != separator.card["id"] for row in rows.values()
    ):
        raise ConfigError(f"{output}: holds the results of another model. Choose another output.")
    written = {full_path(output / name) for row in rows.values() for name in row["outputs"]}
    if source.is_dir() and output.resolve() not in source.resolve().parents:
        found = [item for item in found if full_path(item[0]) not in written]
    inputs = assign_ids(found, {row["path"]: name for name, row in rows.items()})
    _protect_inputs(inputs, output, separator)
    output.mkdir(parents=True, exist_ok=True)
    try:
        # Rows are appended as they come, so that a killed run still knows the ids that it gave.
        with table.open("a", encoding="utf-8") as log:
            for row in progress(
                _process(separator, inputs, output, plot), "Separating", len(inputs)
            ):
                rows[row["id"]] = row
                print(json.dumps(row), file=log, flush=True)
    finally:
        with replacing(table) as partial:
            partial.write_text("".join(json.dumps(rows[n]) + "\n" for n in sorted(rows)), "utf-8")
    return [rows[name] for name in inputs]


def _read_rows(table: Path) -> dict[str, Row]:
    if not table.exists():
        return {}
    try:
        rows = [json.loads(line) for line in table.read_bytes().splitlines() if line.strip()]
        if all(row.keys() >= {"path", "status", "model_id", "outputs"} for row in rows):
            return {row["id"]: row for row in rows}
    except (ValueError, KeyError, AttributeError):
        pass
    raise ConfigError(f"{table}: is damaged, or is not cochsep's. Choose another output.")


def _protect_inputs(inputs: dict[str, Path], output: Path, separator: Separator) -> None:
    originals = {path.resolve() for path in inputs.values()}
    for name in inputs:
        for source in separator.source_names:
            if (target := output / name / f"{source}.wav").resolve() in originals:
                raise ConfigError(
                    f"{target}: is an input and would be overwritten. Choose another output."
                )


def _process(
    separator: Separator, inputs: dict[str, Path], output: Path, plot: bool
) -> Iterator[Row]:
    def row(name: str, cause: str | None, duration_s: float | None, outputs: list[str]) -> Row:
        return {
            "id": name,
            "path": full_path(inputs[name]),
            "status": "error" if cause else "ok",
            "cause": cause,
            "duration_s": duration_s,
            "outputs": [f"{name}/{file}" for file in outputs],
            "model_id": separator.card["id"],
        }

    def flush(recordings: Iterable[_Recording]) -> Iterator[Row]:
        for recording, result in _separate(separator, list(recordings)):
            folder, rate = output / recording.id, recording.sample_rate
            files = write_result(folder, result, rate, separator.card["id"])
            if plot:
                files.append(draw_result(folder, separator, recording.waveform, rate, result))
            yield row(recording.id, None, len(recording.waveform) / rate, files)

    waiting: list[_Recording] = []
    limit_s, held_s = _BATCHES_READ_AHEAD * batch_samples(separator.device) / SAMPLE_RATE, 0.0
    for name, path in inputs.items():
        try:
            waiting.append(_Recording(name, path, *read_audio(path)))
        except AudioError as error:
            yield row(name, str(error), None, [])
            continue
        held_s += len(waiting[-1].waveform) / waiting[-1].sample_rate
        if held_s >= limit_s:
            yield from flush(waiting)
            waiting, held_s = [], 0.0
    yield from flush(waiting)


def _separate(
    separator: Separator, recordings: list[_Recording]
) -> Iterator[tuple[_Recording, Separation]]:
    for rate in sorted({recording.sample_rate for recording in recordings}):
        group = [recording for recording in recordings if recording.sample_rate == rate]
        yield from zip(group, separator.each([r.waveform for r in group], rate), strict=True)


def write_result(folder: Path, result: Separation, sample_rate: int, model_id: str) -> list[str]:
    """Write one recording's audio and ``analysis.npz``, and name the files."""
    for name, source in result.sources.items():
        write_audio(folder / f"{name}.wav", source, sample_rate)
    tensors = {"times_s": result.times_s, "pitch_hz": result.pitch_hz}
    tensors |= {f"{name}_times_s": times_s for name, times_s in result.event_times_s.items()}
    for name, mask in result.masks.items():
        tensors |= {f"mask_{name}": mask, f"center_hz_{name}": result.center_hz[name]}
    arrays: dict[str, Any] = {name: value.numpy(force=True) for name, value in tensors.items()}
    with replacing(folder / "analysis.npz") as partial:
        np.savez_compressed(
            partial, format_version=ANALYSIS_FORMAT_VERSION, model_id=model_id, **arrays
        )
    return [*(f"{name}.wav" for name in result.sources), "analysis.npz"]


def draw_result(
    folder: Path, separator: Separator, waveform: Tensor, sample_rate: int, result: Separation
) -> str:
    """Draw one recording's cochleagram, pitch and masks, and name the file."""
    from cochsep.scoring.figures import draw_separation  # matplotlib is slow to import.

    analysed = resample((waveform - waveform.mean()).to(separator.device), sample_rate, SAMPLE_RATE)
    bank = separator.model.bank
    path = folder / "separation.png"
    masks = {name: result.masks[name] for name in separator.model.source_names}
    stops_s = result.event_times_s.get("stop", analysed[:0]).tolist()
    energy = bank.cochleagram(analysed)
    draw_separation(path, folder.name, energy, bank.center_hz, result.pitch_hz, masks, stops_s)
    return path.name
