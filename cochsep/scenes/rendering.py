"""Turn the random choices for a batch of scenes into sound, on the device that learns from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.augmentation import band_gain, filtered, ripple_gain
from cochsep.corpora.rooms import at_power_of, reverberate

RUN_UP_SAMPLES = SAMPLE_RATE // 2
"""Speech before the scene, whose echoes reach into it."""

_TURN_FADE_SAMPLES = 800
_OVERSAMPLING = 4  # Linear interpolation then errs by under -50 dB below 3 kHz.
_EDGE_HZ = 150.0


class SceneSpec(NamedTuple):
    """All that is left to chance in one scene. A batch adds a leading axis."""

    speech: Tensor
    """What each talker says, as it was recorded: ``(talkers, samples)``."""
    pace: Tensor
    """How each is played, ``(talkers, 4)``; see ``played``."""
    voices: Tensor
    """The ripples of each one's own equaliser, ``(talkers, ripples)``."""
    turns: Tensor
    """Each one's gain, and the samples at which they start and end: ``(talkers, 3)``."""
    places: Tensor
    """The room's response to each, ``(talkers, taps)``."""
    microphone: Tensor
    """The ripples of an equaliser that they share."""
    band: Tensor
    """The edges of the channel."""
    noise: Tensor
    """``(samples,)``, as long as the scene."""
    pitch_hz: Tensor
    """Each talker's, ``(talkers, frames)``. It is 0 throughout unless the speech has a pitch."""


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
    """Give the place in a recording that is heard at each of these samples, and the speed there.

    ``pace`` is ``(..., 4)``: the mean speed, and the depth, radians per sample and phase of its
    slow swing. That bends a pitch contour, so that no recording is heard twice alike.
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
    """Colour the speech, and play it at its pace."""
    speech, speed = spec.speech.float(), spec.pace[..., :1]
    size = speech.shape[-1]
    # Slower speech gets the mirror image of its top. An empty band would tell the talkers apart.
    hz = torch.arange(size * 5 // 8, device=speech.device) * (SAMPLE_RATE / size) * speed
    gain = ((SAMPLE_RATE / 2 - hz) / _EDGE_HZ).clamp(0, 1) * ripple_gain(spec.voices, hz)
    finer = torch.fft.irfft(torch.fft.fft(speech)[..., : hz.shape[-1]] * gain, _OVERSAMPLING * size)
    finer = at_power_of(finer, speech) * _OVERSAMPLING**0.5
    place = _OVERSAMPLING * played(spec.pace, samples)[0]
    before, after = (finer.gather(-1, place.long() + step) for step in (0, 1))
    voices: Tensor = before.lerp(after, place.frac().float())
    return voices


def render(spec: SceneSpec) -> Scene:
    """Play a batch: each voice at its pace and its place, and all through one channel."""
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
