"""Sample-rate conversion on the input's device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.errors import AudioError, DependencyError

_LOWEST_RATE, _HIGHEST_RATE = 4_000, 384_000
_LARGEST_KERNEL = 2**25


def check_rate(sample_rate: int, source: object = "The waveform") -> int:
    """Refuse a rate that is not plausible, or whose polyphase filter would take gigabytes."""
    if not _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE:
        raise AudioError(
            f"{source}: has a rate of {sample_rate} Hz, outside {_LOWEST_RATE} to {_HIGHEST_RATE}."
        )
    if sample_rate * SAMPLE_RATE > _LARGEST_KERNEL * math.gcd(sample_rate, SAMPLE_RATE) ** 2:
        raise AudioError(
            f"{source}: has a rate of {sample_rate} Hz, which is in no simple ratio to 16 kHz. "
            "Resample it to a usual rate first."
        )
    return sample_rate


def resampled_length(samples: int, from_rate: int, to_rate: int) -> int:
    """Count the samples that ``resample`` gives."""
    return -(-samples * to_rate // from_rate)


def resample(waveform: Tensor, from_rate: int, to_rate: int) -> Tensor:
    """Convert ``(..., samples)`` to another rate, without delay."""
    if from_rate == to_rate:
        return waveform
    try:
        from torchaudio import functional
    except (ImportError, OSError, RuntimeError) as error:
        raise DependencyError(
            f"Resampling from {from_rate} Hz needs torchaudio, which does not load ({error}). "
            "Install torch and torchaudio together, from the same index."
        ) from error
    # torchaudio's default filter lowers 8.5 kHz by only 11 dB; this one lowers it by 65 dB.
    converted: Tensor = functional.resample(
        F.pad(waveform, (0, from_rate // math.gcd(from_rate, to_rate))),
        from_rate,
        to_rate,
        lowpass_filter_width=64,
        rolloff=0.9476,
        resampling_method="sinc_interp_kaiser",
        beta=14.77,
    )
    # torchaudio rounds its own length in float32, which can drop a sample; hence the padding.
    return converted[..., : resampled_length(waveform.shape[-1], from_rate, to_rate)]


def to_analysis_rate(waveform: Tensor, sample_rate: int, lengths: Tensor) -> Tensor:
    """Bring ``(batch, samples)`` to 16 kHz, holding each recording's first and last valid sample.

    Zeros beyond the ends would turn an offset into a click.
    """
    if sample_rate == SAMPLE_RATE:
        return waveform
    samples, period = waveform.shape[1], sample_rate // math.gcd(sample_rate, SAMPLE_RATE)
    # At least 20 ms, past the filter's reach, and a whole number of samples at both rates.
    margin = period * -(-sample_rate // (50 * period))
    index = torch.arange(-margin, samples + margin, device=waveform.device).clamp_min(0)
    held = resample(
        waveform.gather(1, index.minimum(lengths[:, None] - 1)), sample_rate, SAMPLE_RATE
    )
    return held.narrow(
        1, *(resampled_length(n, sample_rate, SAMPLE_RATE) for n in (margin, samples))
    )
