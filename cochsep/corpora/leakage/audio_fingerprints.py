"""Audio fingerprints, which recognise a recording under another name or inside a longer one.

One fingerprint is 256 bits that describe 0.6 s of sound. Each bit says whether the difference
between two neighbouring bands rises or falls from one moment to the next (after Haitsma and Kalker,
2002). It does not depend on gain, polarity or sample rate, and the sound cannot be rebuilt from it.

``model.json`` stores them under the keys ``marks`` and ``noise_marks``. A change to what the bits
mean needs new keys.
"""

import base64
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.spectrogram import power_of

SPEECH_EVERY_S, NOISE_EVERY_S = 2.0, 1.0
"""Mixtures take short excerpts of a noise, so it gets more fingerprints than speech."""

_WINDOW, _HOP = 1024, 128
_STRIDE = 4  # Hops between a fingerprint's successive words. The search tries every hop.
_SIDE = 16  # A fingerprint is 16 words of 16 bits: one word for each moment.
_REACH = _SIDE * _STRIDE
_BAND_HZ = (250.0, 3400.0)  # What a telephone, or a rate of 8 kHz, lets through.
# An MP3 copy has up to 35 wrong bits, and the closest other recording over 80.
_MOST_WRONG_BITS = 52
# A fingerprint needs this many different words. Silence and steady tones repeat theirs, and would
# all match each other.
_FEWEST_WORDS = 13
_BLOCK_HOPS = 2048
_MOMENTS = torch.arange(_SIDE, device="cpu") * _STRIDE


def _levels(waveform: Tensor) -> Tensor:
    """Give the log energies ``(hops, bands)``. A sound that is too short is padded."""
    waveform = waveform.cpu().float() - waveform.mean().item()
    waveform = waveform / waveform.abs().max().clamp_min(1e-30)
    waveform = F.pad(waveform, (0, max(0, _WINDOW + _REACH * _HOP - len(waveform))))
    edges = torch.tensor(np.geomspace(*_BAND_HZ, _SIDE + 2) * _WINDOW / SAMPLE_RATE)
    bins, window = torch.arange(int(edges[-1]) + 1)[:, None], torch.hann_window(_WINDOW)
    bands = ((edges[:-1] <= bins) & (bins < edges[1:])).float()
    spectra = (
        torch.fft.rfft(frames * window)[:, : len(bins)]
        for frames in waveform.unfold(0, _WINDOW, _HOP).split(_BLOCK_HOPS)
    )
    energy = torch.cat([power_of(part) @ bands for part in spectra])
    return (energy + 1e-8 * energy.mean() + 1e-30).log()


def _words(levels: Tensor) -> Tensor:
    """Give the word that starts at each hop."""
    contrast = levels.diff(dim=1)
    return ((contrast[_STRIDE:] > contrast[:-_STRIDE]) << torch.arange(_SIDE)).sum(1)


def _fingerprints(waveform: Tensor, every_s: float) -> Tensor:
    """Fingerprint the loudest place in every ``every_s`` seconds: ``(fingerprints, words)``."""
    levels = _levels(waveform)
    loudness = levels.mean(1).unfold(0, _REACH + 1, 1).mean(1)
    hops = round(every_s * SAMPLE_RATE / _HOP)
    _, starts = F.max_pool1d_with_indices(loudness[None], [hops], ceil_mode=True)
    fingerprints = _words(levels)[starts[0, :, None] + _MOMENTS]
    return fingerprints[fingerprints.sort().values.diff().count_nonzero(1) + 1 >= _FEWEST_WORDS]


def audio_fingerprints(waveforms: Iterable[Tensor], every_s: float = SPEECH_EVERY_S) -> str:
    """Give the fingerprints of recordings at 16 kHz as base64: 43 characters for each."""
    words = (
        _fingerprints(waveform, every_s).numpy().astype("<u2").tobytes() for waveform in waveforms
    )
    return base64.b64encode(b"".join(words)).decode()


def joined_fingerprints(texts: Iterable[str]) -> str:
    """Join several results of ``audio_fingerprints``, and keep each fingerprint once."""
    packed, size = b"".join(map(base64.b64decode, texts)), _SIDE**2 // 8
    each = (packed[start : start + size] for start in range(0, len(packed), size))
    return base64.b64encode(b"".join(dict.fromkeys(each))).decode()


def could_lack_fingerprints(waveform: Tensor, every_s: float) -> bool:
    """Say whether a sound is short enough to fit between two fingerprints of a longer one."""
    return len(waveform) < 2 * every_s * SAMPLE_RATE + _WINDOW + _REACH * _HOP


class AudioFingerprints:
    """Stored fingerprints, indexed by their words."""

    def __init__(self, texts: Iterable[str]) -> None:
        """Take what ``audio_fingerprints`` gave. Other text raises ``ValueError``."""
        words = np.frombuffer(b"".join(base64.b64decode(t, validate=True) for t in texts), "<u2")
        self._fingerprints = torch.from_numpy(words.astype(np.int64).reshape(-1, _SIDE))
        self._sorted, self._places = self._fingerprints.flatten().sort()
        self._ones = (torch.arange(2**_SIDE)[:, None] >> torch.arange(_SIDE) & 1).sum(1)

    def __contains__(self, waveform: Tensor) -> bool:
        return self.distance(waveform) <= _MOST_WRONG_BITS

    def distance(self, waveform: Tensor) -> int:
        """Give the fewest wrong bits with which any fingerprint matches a 16 kHz recording.

        One is tried only where one of its words matches exactly. In a true copy, some always do.
        """
        words, least = _words(_levels(waveform)), _SIDE**2
        for hops in torch.arange(len(words))[words != 0].split(_BLOCK_HOPS):
            first = torch.searchsorted(self._sorted, words[hops])
            counts = torch.searchsorted(self._sorted, words[hops], right=True) - first
            within = (first - counts.cumsum(0) + counts).repeat_interleave(counts)
            places = self._places[within + torch.arange(len(within))]
            starts = hops.repeat_interleave(counts) - _MOMENTS[places % _SIDE]
            fits = (starts >= 0) & (starts + _MOMENTS[-1] < len(words))
            if fits.any():
                wrong = (
                    words[starts[fits, None] + _MOMENTS] ^ self._fingerprints[places[fits] // _SIDE]
                )
                least = min(least, int(self._ones[wrong].sum(1).min()))
        return least
