"""Measured rooms: reading their impulse responses, varying them, and playing sound in them."""

from pathlib import Path
from random import Random

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.corpus import audio_files
from cochsep.errors import AudioError, CorpusError
from cochsep.formats.audio import read_speech

_LEAD_SAMPLES = 32  # Kept before the first sound, for the ringing of a band-limited impulse.
_DIRECT_SAMPLES = _LEAD_SAMPLES + 40  # The direct sound lasts 2.5 ms.
_LONGEST_SAMPLES = 10 * SAMPLE_RATE


def read_room(path: Path) -> Tensor:
    """Read an impulse response at 16 kHz and unit energy, from 2 ms before its first sound."""
    response = read_speech(path)
    size = response.abs()
    if not size.max() > 0:
        raise AudioError(f"{path}: is silent, so it is no impulse response. Remove it.")
    first = int((size >= 0.1 * size.max()).byte().argmax())
    response = torch.cat([response.new_zeros(_LEAD_SAMPLES), response])[first:][:_LONGEST_SAMPLES]
    unit: Tensor = response / response.norm()
    return unit


def read_rooms(folder: Path | None) -> dict[str, Tensor]:
    """Read a tree of impulse responses, each under its path; or none."""
    if folder is None:
        return {}
    rooms = {path.relative_to(folder).as_posix(): read_room(path) for path in audio_files(folder)}
    if not rooms:
        raise CorpusError(f"{folder}: holds no audio files.")
    return rooms


def reverberate(waveform: Tensor, response: Tensor) -> Tensor:
    """Play ``(samples,)`` in a room. The length stays, and so does the time of the direct sound."""
    response = response[: len(waveform) + _LEAD_SAMPLES]
    size = 1 << (len(waveform) + len(response)).bit_length()
    wet: Tensor = torch.fft.irfft(torch.fft.rfft(waveform, size) * torch.fft.rfft(response, size))
    return wet[_LEAD_SAMPLES : _LEAD_SAMPLES + len(waveform)]


def another_place(response: Tensor, rng: Random) -> Tensor:
    """Vary a response, as if for another seat in a room that is furnished in another way.

    The echoes are up to 15 dB fainter, up to 10 ms later, of either sign, and die away faster.
    """
    direct, echoes = response[:SAMPLE_RATE].tensor_split([_DIRECT_SAMPLES])
    decay_db = rng.uniform(0, 15) + rng.uniform(0, 90) * torch.arange(len(echoes)) / SAMPLE_RATE
    echoes = rng.choice((-1, 1)) * echoes * 10 ** (-decay_db / 20)
    return torch.cat([direct, torch.zeros(rng.randint(0, SAMPLE_RATE // 100)), echoes])
