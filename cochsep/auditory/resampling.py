"""Sample-rate conversion on the input's device."""

from torch import Tensor

from cochsep.errors import DependencyError


def resample(waveform: Tensor, from_rate: int, to_rate: int) -> Tensor:
    """Convert ``(..., samples)`` to ``ceil(samples * to_rate / from_rate)`` samples."""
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
        waveform,
        from_rate,
        to_rate,
        lowpass_filter_width=64,
        rolloff=0.9476,
        resampling_method="sinc_interp_kaiser",
        beta=14.77,
    )
    return converted
