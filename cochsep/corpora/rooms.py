"""Measured rooms: reading their impulse responses, varying them, and playing sound in them."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.augmentation import at_power_of
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import audio_files
from cochsep.corpora.mixing import Mixture
from cochsep.errors import CorpusError
from cochsep.formats.audio import read_speech

_LEAD_SAMPLES = 32  # Samples kept before the direct sound, for a band-limited impulse's ringing.
_DIRECT_SAMPLES = _LEAD_SAMPLES + 40  # The direct sound lasts 2.5 ms.
_LATEST_SAMPLES = SAMPLE_RATE // 100
_LONGEST_SAMPLES = 10 * SAMPLE_RATE


def _aligned(response: Tensor) -> Tensor:
    """Scale to unit energy, and start 2 ms before the first sound."""
    size = response.abs()
    first = int((size >= 0.1 * size.max()).byte().argmax())
    response = torch.cat([response.new_zeros(_LEAD_SAMPLES), response])[first:][:_LONGEST_SAMPLES]
    unit: Tensor = response / response.norm()
    return unit


def read_rooms(folder: Path | None, corpus_check: CorpusCheck) -> dict[str, Tensor]:
    """Read a tree of impulse responses at 16 kHz, each under its path. Channels are averaged."""
    if folder is None:
        return {}
    paths = list(audio_files(folder))
    if not paths:
        raise CorpusError(f"{folder}: holds no audio files.")
    rooms = {}
    for path in corpus_check.readable(paths):
        if (response := read_speech(path)).any():
            rooms[path.relative_to(folder).as_posix()] = _aligned(response)
        else:
            corpus_check.leave_out(path, "is silent.")
    corpus_check.settle(rooms, "rooms")
    return rooms


def reverberate(waveform: Tensor, response: Tensor) -> Tensor:
    """Convolve ``(..., samples)`` with a response, keeping its length and adding no delay."""
    samples = waveform.shape[-1]
    response = response[..., : samples + _LEAD_SAMPLES]
    size = 1 << (samples + response.shape[-1]).bit_length()
    wet: Tensor = torch.fft.irfft(torch.fft.rfft(waveform, size) * torch.fft.rfft(response, size))
    return wet.narrow(-1, _LEAD_SAMPLES, samples)


def in_room(mixture: Mixture, responses: Sequence[Tensor]) -> Mixture:
    """Convolve each source with its response, at unchanged energy. Sources keep their echoes."""
    dry = mixture.sources - mixture.sources.mean(1, keepdim=True)
    pairs = zip(dry, responses, strict=True)
    wet = torch.stack([at_power_of(reverberate(one, response), one) for one, response in pairs])
    waveform = mixture.waveform + (wet - mixture.sources).sum(0)
    # Echoes can raise a peak, which is turned down again so that nothing clips.
    peaks = [torch.cat([one[None], parts]).abs().max() for one, parts in (mixture, (waveform, wet))]
    gain = (peaks[0] / peaks[1].clamp_min(1e-30)).clamp_max(1)
    return Mixture(gain * waveform, gain * wet)


def place_in(room: Tensor | None, rng: Random) -> Tensor:
    """Give ``another_place`` in a room, or an impulse if there is none, padded to one length."""
    response = _aligned(torch.ones(1)) if room is None else another_place(room, rng)
    return F.pad(response, (0, SAMPLE_RATE + _LATEST_SAMPLES - len(response)))


def another_place(response: Tensor, rng: Random) -> Tensor:
    """Augment an impulse response, as if the talker had moved or the room were more damped.

    The echoes are up to 15 dB fainter, up to 10 ms later, of either sign, and decay faster. Half of
    the results are nearly as reverberant as the measured response.
    """
    direct, echoes = response[:SAMPLE_RATE].tensor_split([_DIRECT_SAMPLES])
    decay_db = rng.uniform(0, 15) + rng.uniform(0, 90) * torch.arange(len(echoes)) / SAMPLE_RATE
    decay_db *= rng.choice((0.2, 1.0))
    echoes = rng.choice((-1, 1)) * echoes * 10 ** (-decay_db / 20)
    return torch.cat([direct, torch.zeros(rng.randint(0, _LATEST_SAMPLES)), echoes])
