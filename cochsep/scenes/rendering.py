"""Turn the random choices for a batch of scenes into audio, on the training's device."""

from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.augmentation import at_power_of, band_gain, filtered, ripple_gain
from cochsep.corpora.rooms import reverberate

RUN_UP_SAMPLES = SAMPLE_RATE // 2
"""Speech before the scene, whose echoes reach into it."""

_TURN_FADE_SAMPLES = 800
_OVERSAMPLING = 4  # Linear interpolation then errs by under -50 dB below 3 kHz.
_EDGE_HZ = 150.0


class SceneSpec(NamedTuple):
    """All the random choices of one scene. A batch adds a leading axis."""

    speech: Tensor
    """What each talker says, as it was recorded: ``(talkers, samples)``."""
    pace: Tensor
    """Each talker's speed perturbation, ``(talkers, 4)``; see ``played``."""
    voices: Tensor
    """The coefficients of each talker's equaliser, ``(talkers, ripples)``; see ``ripple_gain``."""
    turns: Tensor
    """Each talker's gain, first sample and last sample: ``(talkers, 3)``."""
    places: Tensor
    """Each talker's room impulse response, ``(talkers, taps)``."""
    microphone: Tensor
    """The coefficients of an equaliser that all talkers share."""
    band: Tensor
    """The transmission channel's cut-off frequencies and slopes; see ``band_gain``."""
    noise: Tensor
    """``(samples,)``, as long as the scene."""
    pitch_hz: Tensor
    """Each talker's pitch, ``(talkers, frames)``. It is 0 unless the pool is ``pitched``."""


class Scene(NamedTuple):
    """Signals ``(batch, ..., samples)`` at 16 kHz."""

    talkers: Tensor
    """Each as the microphone hears it, echoes included: ``(batch, talkers, samples)``."""
    noise: Tensor

    @property
    def mixture(self) -> Tensor:
        """All that the microphone hears."""
        return self.talkers.sum(-2) + self.noise


def played(pace: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Map samples of a scene to positions in the recording, and give the playback speed at each.

    The speed varies as a slow sinusoid, which bends the pitch contour differently at each use.
    ``pace`` is ``(..., 4)``: the mean speed, then the sinusoid's depth, radians per sample and
    phase.
    """
    speed, depth, turn, phase = pace.double()[..., None].unbind(-2)
    angle = turn * samples + phase
    place = speed * (samples + depth / turn * (angle.sin() - phase.sin()))
    return place, speed * (1 + depth * angle.cos())


def presence(turns: Tensor, samples: Tensor) -> Tensor:
    """Give each talker's gain at these samples of the scene."""
    gain, start, end = turns[..., None].unbind(-2)
    return gain * ((samples - start).minimum(end - samples) / _TURN_FADE_SAMPLES).clamp(0, 1)


def _voices(spec: SceneSpec, samples: Tensor) -> Tensor:
    """Apply each talker's equaliser and speed perturbation."""
    speech, speed = spec.speech.float(), spec.pace[..., :1]
    size = speech.shape[-1]
    # Slowing down empties the top band, which would identify the talker. A mirror image fills it.
    hz = torch.arange(size * 5 // 8, device=speech.device) * (SAMPLE_RATE / size) * speed
    gain = ((SAMPLE_RATE / 2 - hz) / _EDGE_HZ).clamp(0, 1) * ripple_gain(spec.voices, hz)
    finer = torch.fft.irfft(torch.fft.fft(speech)[..., : hz.shape[-1]] * gain, _OVERSAMPLING * size)
    finer = at_power_of(finer, speech) * _OVERSAMPLING**0.5
    place = _OVERSAMPLING * played(spec.pace, samples)[0]
    before, after = (finer.gather(-1, place.long() + step) for step in (0, 1))
    voices: Tensor = before.lerp(after, place.frac().float())
    return voices


def render(spec: SceneSpec) -> Scene:
    """Render a batch: perturb and reverberate each voice, then apply the shared filters."""
    samples = torch.arange(RUN_UP_SAMPLES + spec.noise.shape[-1], device=spec.noise.device)
    dry = _voices(spec, samples) * presence(spec.turns, samples - RUN_UP_SAMPLES)
    talkers = at_power_of(reverberate(dry, spec.places), dry)[..., RUN_UP_SAMPLES:]
    band = spec.band[:, None]
    return Scene(
        filtered(
            talkers, lambda hz: ripple_gain(spec.microphone[:, None], hz) * band_gain(band, hz)
        ),
        filtered(spec.noise, lambda hz: band_gain(spec.band, hz)),
    )
