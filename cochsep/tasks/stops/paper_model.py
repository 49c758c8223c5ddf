"""The 2003 paper's separator: onsets, three features of each candidate, and Bayes' rule."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, STEP_SAMPLES
from cochsep.auditory.gammatone import decay_per_sample, remove_delay
from cochsep.auditory.haircell import RMS_AT_80_DB, at_80_db, hair_cell
from cochsep.auditory.periphery import Periphery
from cochsep.features.bursts import (
    auditory_spectrum,
    decay_time,
    intensity_profile,
    relative_intensity,
)
from cochsep.inference.model import Parts
from cochsep.inference.separation import Separation
from cochsep.tasks.stops.base_model import StopsModel
from cochsep.tasks.stops.bayes import BurstFeatures, StopClassifier
from cochsep.tasks.stops.onsets import (
    PUBLISHED_RISE_STEPS,
    average_firing_rate,
    burst_mask,
    channel_onsets,
    coincident_onsets,
    find_candidates,
    one_for_each_burst,
)
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.stops.voiced import VoicedSegregation


class Hearing(NamedTuple):
    """A batch's average firing rates, voiced mask and pitch. None depends on fitted values."""

    average: Tensor
    voiced: Tensor
    pitch_hz: Tensor


class StopCandidates(NamedTuple):
    """The moments that may be stops. Every field except ``onsets`` has a value for each frame."""

    onsets: Tensor
    """Boolean ``(batch, channels, steps)``."""
    channels: Tensor
    """How many channels have an onset, or 0 in a frame without a candidate."""
    position: Tensor
    """t_m, in samples."""
    features: BurstFeatures


class OnsetModel(StopsModel):
    """The 2003 paper's system.

    Attributes:
        timing: The rise time tau, and the lag of a burst's onsets behind its start, in steps.
            Only ``onsets.candidates=centred`` has a lag.
    """

    heavy = True

    def __init__(self, settings: StopsSettings) -> None:
        super().__init__(settings)
        self.segregation = VoicedSegregation(self.bank)
        self.classifier = StopClassifier(settings.bank.channels, settings.bayes)
        self.timing = (PUBLISHED_RISE_STEPS, 0)

    def parts(self) -> Parts:
        """See ``Model``."""
        return {"bayes": self.classifier.state_dict() | {"timing": torch.tensor(self.timing)}}

    def transduce(self, periphery: Periphery, align: bool, rms: float) -> tuple[Tensor, Tensor]:
        """Give the filter outputs, scaled so that 80 dB is ``rms``, and the firing rates."""
        response = periphery.response
        if align:
            response = remove_delay(response, self.bank.center_hz)
        response = at_80_db(response, self.bank.center_hz, rms)
        return response, hair_cell(response) * periphery.valid_samples[:, None]

    def average_rate(self, periphery: Periphery) -> Tensor:
        """Give r(t, c), in which the onsets are found: ``(batch, channels, steps)``."""
        settings = self.settings.onsets
        _, rate = self.transduce(periphery, settings.align, settings.input_rms)
        return average_firing_rate(rate, periphery.valid_samples)

    def voiced_input(self, periphery: Periphery) -> tuple[Tensor, Tensor]:
        """Run ``transduce`` at the level that the method for voiced speech was designed for."""
        settings = self.settings.onsets
        return self.transduce(periphery, settings.align or settings.align_voiced, RMS_AT_80_DB)

    def hear(self, periphery: Periphery) -> Hearing:
        """Find the average firing rates and the voiced speech."""
        voiced = self.segregation(*self.voiced_input(periphery), periphery.audible_frames)
        return Hearing(self.average_rate(periphery), *voiced)

    def candidates(self, waveform: Tensor, hearing: Hearing) -> StopCandidates:
        """Find the stop candidates, and compute their three features.

        ``waveform`` is not normalised, so that k_I compares two moments under the same gain.
        """
        waveform, settings = waveform.double(), self.settings.onsets
        onsets = channel_onsets(hearing.average, self.timing[0], settings.threshold)
        channels, position = find_candidates(onsets, waveform, self.timing[1], settings)
        profile = intensity_profile(waveform, position)
        intensity_db = relative_intensity(profile, waveform, hearing.pitch_hz > 0).float()
        features = BurstFeatures(
            auditory_spectrum(hearing.average, position), intensity_db, decay_time(profile)
        )
        return StopCandidates(onsets, channels, position, features)

    def group(self, average: Tensor, onsets: Tensor, stops: Tensor) -> Tensor:
        """Mark the bursts of the stops, which are boolean ``(batch, steps)``."""
        settings, (rise_steps, lag_steps) = self.settings.onsets, self.timing
        # A channel's envelope peaks this long after an impulse.
        delay_steps = (3 / decay_per_sample(self.bank.center_hz) / STEP_SAMPLES).round().long()
        if settings.align or settings.candidates == "centred":
            delay_steps = torch.full_like(delay_steps, lag_steps)
        coincident = coincident_onsets(onsets, stops, delay_steps, settings.coincidence_ms)
        return burst_mask(average, onsets, coincident, rise_steps, settings)

    def decide(self, periphery: Periphery, hearing: Hearing) -> Separation:
        """Detect the stops, group their bursts, and resynthesise."""
        onsets, channels, position, features = self.candidates(periphery.centred, hearing)
        found = (channels > 0) & periphery.audible_frames
        accepted = found & (self.classifier(features) > math.log(self.settings.bayes.odds))
        steps = torch.zeros_like(onsets[:, 0], dtype=torch.long)
        steps.scatter_add_(1, position // STEP_SAMPLES, accepted.long())
        bursts = self.group(hearing.average, onsets, steps > 0)
        if self.settings.onsets.candidates == "every_frame":
            accepted = one_for_each_burst(accepted, position)
        centres = HOP_SAMPLES * torch.arange(found.shape[1], device=found.device)
        offset_s = (position - centres) / SAMPLE_RATE
        events = {
            "stop": offset_s.where(accepted, math.nan),
            "candidate": offset_s.where(found, math.nan),
        }
        pitch_hz = F.pad(hearing.pitch_hz[:, None], (0, 0, 0, 1))
        return self._join(periphery, hearing.voiced, bursts, pitch_hz, events)

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``."""
        periphery = self._prepare(waveform, lengths, pitch_hz)
        return self.decide(periphery, self.hear(periphery))
