"""Gather one recording's result as its pieces come, and write each kind of file from it."""

import copy
import threading
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.resampling import to_analysis_rate
from cochsep.datasets.layout import Layout
from cochsep.datasets.spool import Spool
from cochsep.formats.audio import FORMATS, encode_audio
from cochsep.formats.praat_files import pitch_tier, text_grid
from cochsep.separator import Separation, Separator
from cochsep.store.atomic import replacing

ANALYSIS_FORMAT_VERSION = 1
PLOTTED_S = 60
_DRAWING = threading.Lock()  # matplotlib shares its fonts between threads.


class Result:
    """A recording's result so far, of which little is in memory.

    Attributes:
        samples: How much of the recording it covers.
    """

    def __init__(
        self, layout: Layout, items: Collection[str], sample_rate: int, scratch: Path | None = None
    ) -> None:
        """Keep what ``items`` need. Long results spill into nameless files in ``scratch``."""
        self._layout, self._items, self._rate, self._scratch = layout, items, sample_rate, scratch
        self._sources: dict[str, Spool] = {}
        self._arrays: dict[str, Spool] = {}
        self._active: dict[str, Spool] = {}
        self._center_hz: dict[str, NDArray[Any]] = {}
        self._low = self._high = 0.0
        self.samples = 0

    def _append(self, spools: dict[str, Spool], name: str, values: NDArray[Any]) -> None:
        if name not in spools:
            spools[name] = Spool(values, self._scratch)
        spools[name].append(values)

    def add(self, piece: Separation) -> None:
        """Take the next stretch."""
        self.samples += len(piece.sources["rest"])
        for name, source in piece.sources.items():
            samples = source.numpy(force=True)
            self._low = min(self._low, float(samples.min(initial=0)))
            self._high = max(self._high, float(samples.max(initial=0)))
            if name in self._items:
                self._append(self._sources, name, samples)
        arrays = {"times_s": piece.times_s, "pitch_hz": piece.pitch_hz}
        arrays |= {f"{name}_times_s": times_s for name, times_s in piece.event_times_s.items()}
        if "analysis" in self._items or "plot" in self._items:
            arrays |= {f"mask_{name}": mask for name, mask in piece.masks.items()}
        if "decisions" in self._items:
            arrays |= {f"decisions_{name}": values for name, values in piece.decisions.items()}
        for name, values in arrays.items():
            self._append(self._arrays, name, values.numpy(force=True))
        if "textgrid" in self._items:
            for name, mask in piece.masks.items():
                self._append(self._active, name, (mask > 0.5).any(0).numpy(force=True))
        self._center_hz = {n: hz.numpy(force=True) for n, hz in piece.center_hz.items()}

    @property
    def gain(self) -> float:
        """The one factor for all sources, so that none clips and they still sum to the input."""
        return FORMATS[self._layout.format].gain(self._low, self._high)

    @property
    def duration_s(self) -> float:
        """How much of the recording it covers."""
        return self.samples / self._rate

    def write(self, file: str, path: Path, model_id: str) -> None:
        """Write one of the layout's ``files``, other than the picture."""
        kind, suffix = file.split(".")
        if suffix == "npz":
            self._write_analysis(path, model_id)
        elif suffix == "PitchTier":
            row = self._arrays["pitch_hz"].head()[int(kind[-1]) - 1]
            _write_text(path, pitch_tier(row, self.duration_s))
        elif suffix == "TextGrid":
            _write_text(path, self._text_grid())
        else:
            blocks, form = self._sources[kind].blocks(), FORMATS[self._layout.format]
            with path.open("wb") as target:
                encode_audio(target, blocks, self.samples, self._rate, form, self.gain)

    def _write_analysis(self, path: Path, model_id: str) -> None:
        small = {"format_version": ANALYSIS_FORMAT_VERSION, "model_id": model_id}
        small |= {f"center_hz_{name}": hz for name, hz in self._center_hz.items()}
        with ZipFile(path, "w", compresslevel=1) as archive:
            for name, value in small.items():
                with archive.open(f"{name}.npy", "w") as file:
                    np.lib.format.write_array(file, np.asarray(value))
            for name, spool in self._arrays.items():
                # Soft masks would shrink by a tenth, in more time than all other writing takes.
                archive.compression = ZIP_DEFLATED if spool.is_plain() else ZIP_STORED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    spool.write_npy(file)

    def _stops_s(self) -> dict[str, NDArray[np.float64]]:
        stops = self._arrays.get("stop_times_s")
        return {"stop": stops.head()} if stops else {}

    def _text_grid(self) -> Iterable[str]:
        labels = {"pitches": np.array(["", "1", "2"])[(self._arrays["pitch_hz"].head() > 0).sum(0)]}
        labels |= {name: np.where(row.head(), name, "") for name, row in self._active.items()}
        return text_grid(labels, self._stops_s(), self.duration_s)

    def draw(self, path: Path, title: str, bank: GammatoneBank, waveform: Tensor) -> None:
        """Draw the cochleagram, pitch and masks over ``waveform``, the input or its start."""
        from cochsep.scoring.figures import draw_separation  # matplotlib is slow to import.

        energy = bank.cochleagram(to_analysis_rate(waveform - waveform.mean(), self._rate))
        pitch_hz, *masks = (
            torch.from_numpy(self._arrays[name].head(energy.shape[-1]))
            for name in ("pitch_hz", *(f"mask_{source}" for source in self._layout.sources[:-1]))
        )
        shown_s = energy.shape[-1] / FRAME_RATE
        stops_s = [time_s for row in self._stops_s().values() for time_s in row if time_s < shown_s]
        if len(waveform) < self.samples:
            title += f" (the first {shown_s:.0f} s of {self.duration_s:.0f})"
        named = dict(zip(self._layout.sources, masks, strict=False))
        with _DRAWING:
            draw_separation(path, title, energy, bank.center_hz, pitch_hz, named, stops_s)

    def close(self) -> None:
        """Free the space."""
        for spools in (self._sources, self._arrays, self._active):
            for spool in spools.values():
                spool.close()


def _write_text(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(parts)


def drawing_bank(separator: Separator) -> GammatoneBank:
    """Give the model's filterbank on the CPU, so that pictures take no memory from a GPU."""
    return copy.deepcopy(separator.model.bank).cpu()


def write_result(folder: Path, result: Separation, sample_rate: int, model_id: str) -> list[str]:
    """Write one recording's audio and ``analysis.npz``, and name the files."""
    layout = Layout(tuple(result.sources))
    items = layout.items(["audio", "analysis"])
    with closing(Result(layout, items, sample_rate)) as gathered:
        gathered.add(result)
        for file in layout.files(items):
            with replacing(folder / file) as partial:
                gathered.write(file, partial, model_id)
    return layout.files(items)


def draw_result(
    folder: Path, separator: Separator, waveform: Tensor, sample_rate: int, result: Separation
) -> str:
    """Draw one recording's cochleagram, pitch and masks, and name the file."""
    layout = Layout(separator.source_names)
    (file,) = layout.files(["plot"])
    with closing(Result(layout, ["plot"], sample_rate)) as gathered:
        gathered.add(result)
        gathered.draw(folder / file, folder.name, drawing_bank(separator), waveform.cpu())
    return file
