"""Read another system's output for a set of mixtures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.premixed import files_by_id
from cochsep.errors import CorpusError
from cochsep.formats.audio import read_speech
from cochsep.scoring.timing import milliseconds

_LONGEST_FRAME = 2048  # The longest window of the usual short-time Fourier transforms, at 16 kHz.
_ROUNDING = 4  # Resamplers round a length differently, by up to one sample at 4 kHz.


class Analysis:
    """The numeric arrays of one ``analysis.npz``. ``on_padding`` is called if one is padded."""

    def __init__(self, path: Path, on_padding: Callable[[], object] = lambda: None) -> None:
        self.path, self._on_padding = path, on_padding
        try:
            with np.load(path) as stored:
                arrays = {name: stored[name] for name in stored}
        except (ValueError, TypeError, EOFError, BadZipFile) as error:
            raise CorpusError(f"{path}: is damaged ({error}).") from error
        self.arrays = {
            n: torch.tensor(a.astype(float)) for n, a in arrays.items() if a.dtype.kind in "biuf"
        }

    def require(self, name: str) -> Tensor:
        """Give an array that must be there, and finite."""
        if name not in self.arrays or not self.arrays[name].isfinite().all():
            raise CorpusError(f"{self.path}: needs an array of finite numbers named {name}.")
        return self.arrays[name]

    def _padded(self, values: Tensor, frames: int) -> Tensor:
        """Add a missing last frame. If more are missing, the frames do not line up with ours."""
        if values.shape[-1:] != (frames - 1,):
            return values
        self._on_padding()
        return F.pad(values, (0, 1))

    def mask(self, name: str, bank: GammatoneBank, samples: int) -> Tensor:
        """Give ``mask_<name>``, checked against the bank and the mixture's length."""
        shape = len(bank.center_hz), frame_count(samples)
        mask = self._padded(self.require(f"mask_{name}"), shape[1])
        if mask.shape != shape or mask.min() < 0 or mask.max() > 1:
            raise CorpusError(
                f"{self.path}: mask_{name} needs the shape {shape}, and values from 0 to 1."
            )
        center_hz = self.arrays.get(f"center_hz_{name}", bank.center_hz.cpu())
        if center_hz.shape != shape[:1] or not center_hz.allclose(bank.center_hz.cpu(), 1e-3):
            raise CorpusError(
                f"{self.path}: center_hz_{name} is not the ERB spacing of {bank.settings}."
            )
        return mask.float()

    def pitch(self, samples: int) -> Tensor:
        """Give the first two rows of ``pitch_hz``, at the mixture's length, or an empty tensor."""
        pitch_hz, shape = self.arrays.get("pitch_hz"), (2, frame_count(samples))
        if pitch_hz is None:
            return torch.empty(0)
        if pitch_hz.ndim != 2 or (pitch_hz := self._padded(pitch_hz[:2], shape[1])).shape != shape:
            raise CorpusError(f"{self.path}: pitch_hz needs the shape {shape}.")
        return pitch_hz


class Estimates:
    """A folder with audio, ``<id>/analysis.npz`` or both for each mixture."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = files_by_id(folder)
        self._padding: dict[str, int] = {}

    def analysis(self, mixture: str) -> Analysis | None:
        """Read a mixture's arrays, if they are there."""
        paths = (
            self.folder / mixture / "analysis.npz",
            self.folder / "analysis" / f"{mixture}.npz",
        )
        on_padding = partial(self._padding.setdefault, mixture, HOP_SAMPLES)
        return next((Analysis(path, on_padding) for path in paths if path.exists()), None)

    def audio(self, mixture: str, source: str, samples: int, *, only: bool = True) -> Tensor | None:
        """Read a signal at 16 kHz, if it is there. It is padded or cut to ``samples``.

        If it is the task's ``only`` signal, its file may also be ``<id>.wav``.
        """
        names = (f"{mixture}/{source}", f"{source}/{mixture}", *[mixture] * only)
        path = next((self._files[name] for name in names if name in self._files), None)
        if path is None:
            return None
        waveform = read_speech(path)
        missing = samples - len(waveform)
        if abs(missing) > _LONGEST_FRAME:
            raise CorpusError(
                f"{path}: has {len(waveform)} samples at 16 kHz, and its mixture {samples}. Only "
                f"{milliseconds(_LONGEST_FRAME):g} ms are padded or cut. Check that it was made "
                "from this mixture, and that it was saved at its true rate."
            )
        if abs(missing) > max(_ROUNDING, abs(self._padding.get(mixture, 0))):
            self._padding[mixture] = missing
        return F.pad(waveform, (0, missing))

    def padding(self, mixture: str) -> int:
        """Give the most samples that were added to an estimate of a mixture, or taken from one."""
        return self._padding.get(mixture, 0)
