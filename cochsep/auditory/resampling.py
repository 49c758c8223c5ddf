"""Sample-rate conversion on the input's device."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE
from cochsep.errors import AudioError, DependencyError
from cochsep.runtime.compute import block_size

LOWEST_RATE, HIGHEST_RATE = 4_000, 384_000
REACH_SAMPLES = 320
"""No conversion to or from 16 kHz looks further than this many samples at 16 kHz."""

# torchaudio's default filter lowers 8.5 kHz by only 11 dB; this one lowers it by 65 dB.
_ZERO_CROSSINGS, _ROLLOFF, _KAISER_BETA = 64, 0.9476, 14.77
_LARGEST_POLYPHASE = 2**20
_PHASES = 1024  # Interpolating between this many errs by about (pi / 1024)^2 / 8, or -118 dB.


def check_rate(sample_rate: int, source: object = "The waveform") -> int:
    """Refuse a rate that is not plausible."""
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise AudioError(
            f"{source}: has a rate of {sample_rate} Hz, outside {LOWEST_RATE} to {HIGHEST_RATE}."
        )
    return sample_rate


def resampled_length(samples: int, from_rate: int, to_rate: int) -> int:
    """Count the samples that ``resample`` gives."""
    return -(-samples * to_rate // from_rate)


def shared_instant(sample: int, sample_rate: int) -> tuple[int, int]:
    """Go back from a 16 kHz sample to a frame's centre on which both rates have a sample.

    Give its index in both. A stretch that starts there is converted exactly as it is within the
    whole recording.
    """
    step = math.lcm(SAMPLE_RATE // math.gcd(sample_rate, SAMPLE_RATE), HOP_SAMPLES)
    shared = sample - sample % step
    return shared, shared * sample_rate // SAMPLE_RATE


@lru_cache(16)
@torch.inference_mode(False)  # The filter outlives the caller's mode.
def _polyphase(from_rate: int, to_rate: int, dtype: torch.dtype, device: torch.device) -> nn.Module:
    try:
        from torchaudio.transforms import Resample
    except (ImportError, OSError, RuntimeError) as error:
        raise DependencyError(
            f"Resampling from {from_rate} Hz needs torchaudio, which does not load ({error}). "
            "Install torch and torchaudio together, from the same index."
        ) from error
    method = ("sinc_interp_kaiser", _ZERO_CROSSINGS, _ROLLOFF, _KAISER_BETA)
    converter: nn.Module = Resample(from_rate, to_rate, *method, dtype=torch.float64)
    return converter.to(device, dtype)


def _interpolate(waveform: Tensor, from_rate: int, to_rate: int) -> Tensor:
    """Apply the same filter from a table of phases, where a row for each would take gigabytes."""
    device, cutoff = waveform.device, _ROLLOFF * min(1.0, to_rate / from_rate)
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    phases = torch.linspace(0, 1, _PHASES + 1, dtype=torch.float64, device=device)
    crossings = (torch.arange(-reach, reach + 1, device=device) - phases[:, None]) * cutoff
    window = (_KAISER_BETA * (1 - (crossings / _ZERO_CROSSINGS).square()).clamp_min(0).sqrt()).i0()
    table = (cutoff * crossings.sinc() * window / window.max()).to(waveform.dtype)
    around = F.pad(waveform, (reach, reach)).unfold(-1, 2 * reach + 1, 1)
    count, parts = resampled_length(waveform.shape[-1], from_rate, to_rate), []
    step = block_size(4 * around[..., 0, :].numel(), device)
    for first in range(0, count, step):
        place = torch.arange(first, min(count, first + step), device=device) * from_rate
        phase = place % to_rate * _PHASES
        row, between = phase // to_rate, (phase % to_rate).to(table.dtype) / to_rate
        taps = table[row].lerp(table[row + 1], between[:, None])
        parts.append((around[..., place // to_rate, :] * taps).sum(-1))
    return torch.cat(parts, -1)


def resample(waveform: Tensor, from_rate: int, to_rate: int) -> Tensor:
    """Convert ``(..., samples)`` to another rate, without delay and with zeros beyond the ends."""
    if from_rate == to_rate:
        return waveform
    common = math.gcd(from_rate, to_rate)
    if from_rate * to_rate > _LARGEST_POLYPHASE * common**2:
        return _interpolate(waveform, from_rate, to_rate)
    # torchaudio rounds its own length in float32, which can drop a sample; hence the padding.
    padded = F.pad(waveform, (0, from_rate // common))
    converted: Tensor = _polyphase(from_rate, to_rate, waveform.dtype, waveform.device)(padded)
    return converted[..., : resampled_length(waveform.shape[-1], from_rate, to_rate)]


def margin(sample_rate: int, reach_samples: int) -> tuple[int, int]:
    """Count the samples that ``hold_ends`` puts first: at 16 kHz, and at ``sample_rate``."""
    lower, own = shared_instant(-reach_samples, sample_rate)
    return -lower, -own


def hold_ends(waveform: Tensor, sample_rate: int, reach_samples: int) -> Tensor:
    """Repeat the first and the last of ``(..., samples)``, for ``reach_samples`` at 16 kHz.

    The zeros that ``resample`` assumes there would turn an offset into a click.
    """
    before = waveform[..., :1].expand(*waveform.shape[:-1], margin(sample_rate, reach_samples)[1])
    size = resampled_length(reach_samples, SAMPLE_RATE, sample_rate)
    return torch.cat([before, waveform, waveform[..., -1:].expand(*waveform.shape[:-1], size)], -1)


def to_analysis_rate(waveform: Tensor, sample_rate: int) -> Tensor:
    """Bring ``(..., samples)`` to 16 kHz, holding the first and the last sample beyond the ends."""
    if sample_rate == SAMPLE_RATE:
        return waveform
    lower = resample(hold_ends(waveform, sample_rate, REACH_SAMPLES), sample_rate, SAMPLE_RATE)
    count = resampled_length(waveform.shape[-1], sample_rate, SAMPLE_RATE)
    return lower.narrow(-1, margin(sample_rate, REACH_SAMPLES)[0], count)
