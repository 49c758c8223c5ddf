"""The kinds of output that ``save=`` offers. To add one, add a row to ``OUTPUTS``."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.formats.praat_files import pitch_tier, text_grid
from cochsep.formats.rttm import rttm
from cochsep.inference.separation import Separation, from_arrays
from cochsep.outputs.result import (
    ANALYSIS_FORMAT_VERSION,
    AUDIO,
    PLOTTED_S,
    Output,
    Result,
    overwriting,
)
from cochsep.pages.example import Example

_Array = TypeVar("_Array")
_DRAWING = threading.Lock()  # matplotlib shares its fonts between threads.


def audio_output(source: str, suffix: str) -> Output:
    """Give the ``Output`` of one source's audio."""
    return Output((source + suffix,), lambda piece: {AUDIO: piece.sources[source]}, _write_audio)


def _write_audio(result: Result, file: str, path: Path) -> None:
    with overwriting(path) as target:
        result.arrays[file][AUDIO].write_audio(
            target, result.sample_rate, result.format, result.gain
        )


def _tracks(piece: Separation) -> dict[str, Tensor]:
    events = {f"{name}_times_s": times_s for name, times_s in piece.event_times_s.items()}
    return {"times_s": piece.times_s, "pitch_hz": piece.pitch_hz, **events}


def _analysis(piece: Separation) -> dict[str, Tensor]:
    masks = {f"mask_{name}": mask for name, mask in piece.masks.items()}
    return _tracks(piece) | masks | {f"speaking_{n}": on for n, on in piece.speaking.items()}


def _decisions(piece: Separation) -> dict[str, Tensor]:
    return _analysis(piece) | {f"decisions_{n}": values for n, values in piece.decisions.items()}


def feature_arrays(piece: Separation) -> dict[str, Tensor]:
    """Give the features with their times and pitch."""
    return _tracks(piece) | piece.features


def center_arrays(center_hz: Mapping[str, _Array]) -> dict[str, _Array]:
    """Name the arrays of centre frequencies. Those with no name of their own are ``center_hz``."""
    return {f"center_hz_{name}" if name else "center_hz": hz for name, hz in center_hz.items()}


def _write_npz(result: Result, file: str, path: Path) -> None:
    small = {"format_version": ANALYSIS_FORMAT_VERSION, "model_id": result.model_id}
    small |= center_arrays(result.center_hz)
    with overwriting(path) as target, ZipFile(target, "w", compresslevel=1) as archive:
        for name, value in small.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.asarray(value))
        for name, spool in result.arrays[file].items():
            # Compressing soft masks would save a tenth, and take longer than all other writing.
            archive.compression = ZIP_DEFLATED if spool.is_plain() else ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                spool.write_npy(member, None if spool.is_plain() else target)


def _write_text(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(parts)


def pitch_output(rows: int) -> Output:
    """Give the ``Output`` of the pitch tiers: a file for each of a result's rows of pitch."""
    files = tuple(f"pitch{row + 1}.PitchTier" for row in range(rows))

    def write(result: Result, file: str, path: Path) -> None:
        pitch_hz = result.arrays[file]["pitch_hz"].head()[files.index(file)]
        _write_text(path, pitch_tier(pitch_hz, result.duration_s))

    return Output(files, lambda piece: {"pitch_hz": piece.pitch_hz}, write)


def _labels(piece: Separation) -> dict[str, Tensor]:
    masked = {name: (mask > 0.5).any(0) for name, mask in piece.masks.items()}
    return _tracks(piece) | masked | piece.speaking


def _write_text_grid(result: Result, file: str, path: Path) -> None:
    arrays = {name: spool.head() for name, spool in result.arrays[file].items()}
    pitches = (arrays["pitch_hz"] > 0).sum(0)
    labels = {"pitches": np.where(pitches, pitches.astype("U1"), "")}
    labels |= {name: np.where(arrays[name], name, "") for name in result.center_hz}
    points = {"stop": arrays["stop_times_s"]} if "stop_times_s" in arrays else {}
    _write_text(path, text_grid(labels, points, result.duration_s))


def _write_rttm(result: Result, file: str, path: Path) -> None:
    speaking = {name: spool.head() for name, spool in result.arrays[file].items()}
    _write_text(path, rttm(result.name, speaking, result.duration_s))


def _pictured(piece: Separation) -> dict[str, Tensor]:
    """Give the turns of a conversation, or else the masks that make a source."""
    turns = {f"speaking_{name}": frames for name, frames in piece.speaking.items()}
    masks = {f"mask_{name}": mask for name, mask in piece.masks.items() if name in piece.sources}
    return _tracks(piece) | (turns or masks)


def _write_picture(result: Result, file: str, path: Path) -> None:
    """Draw the cochleagram, pitch and masks of the recording's start."""
    from cochsep.pages.picture import draw_example  # matplotlib is slow to import.
    from cochsep.scoring.figures import save_figure

    frames = PLOTTED_S * FRAME_RATE + 1
    arrays = {name: torch.from_numpy(one.head(frames)) for name, one in result.arrays[file].items()}
    arrays |= {f"center_hz_{name}": torch.from_numpy(hz) for name, hz in result.center_hz.items()}
    whole = Example(
        result.name, torch.cat(result.start), from_arrays(arrays), None, result.sample_rate
    )
    with _DRAWING:
        save_figure(draw_example(whole.start(PLOTTED_S, result.duration_s)), path)


OUTPUTS = {
    "analysis": Output(("analysis.npz",), _analysis, _write_npz),
    "decisions": Output(("analysis.npz",), _decisions, _write_npz),
    "pitchtier": pitch_output(2),
    "textgrid": Output(("labels.TextGrid",), _labels, _write_text_grid),
    "rttm": Output(("turns.rttm",), lambda piece: piece.speaking, _write_rttm),
    "plot": Output(("separation.png",), _pictured, _write_picture, PLOTTED_S),
    "features": Output(("features.npz",), feature_arrays, _write_npz),
}
