"""The 2003 paper's separator: onsets, three features of each candidate, and Bayes' rule."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import (
    HOP_SAMPLES,
    SAMPLE_RATE,
    STEP_SAMPLES,
)
from cochsep.auditory.gammatone import remove_delay
from cochsep.auditory.haircell import at_80_db, hair_cell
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
    find_candidates,
)
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.stops.voiced import VoicedSegregation


class Hearing(NamedTuple):
    """The paper's view of a batch, before anything fitted is applied."""

    average: Tensor
    voiced: Tensor
    pitch_hz: Tensor


class OnsetModel(StopsModel):
    """The 2003 paper's system.

    Attributes:
        timing: The rise time tau, and the lag of a burst's onsets behind its start, in steps.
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

    def transduce(self, periphery: Periphery) -> tuple[Tensor, Tensor]:
        """Give the filter outputs at 80 dB, and the hair cells' firing rates."""
        response = periphery.response
        if self.settings.onsets.align:
            response = remove_delay(response, self.bank.center_hz)
        response = at_80_db(response, self.bank.center_hz)
        return response, hair_cell(response) * periphery.valid_samples[:, None]

    def hear(self, periphery: Periphery, *, voiced: bool = True) -> Hearing:
        """Find the average firing rates and, if asked, the voiced speech."""
        (response, rate), audible = self.transduce(periphery), periphery.audible_frames
        average = average_firing_rate(rate, periphery.valid_samples)
        if not voiced:
            return Hearing(average, torch.zeros_like(audible[:, None]), torch.zeros_like(audible))
        return Hearing(average, *self.segregation(response, rate, audible))

    def candidates(
        self, waveform: Tensor, hearing: Hearing
    ) -> tuple[Tensor, Tensor, Tensor, BurstFeatures]:
        """Give the channel onsets, the frames with a candidate, their positions and features.

        ``waveform`` is not normalised, so that k_I compares two moments under the same gain.
        """
        waveform = waveform.double()
        onsets = channel_onsets(hearing.average, self.timing[0], self.settings.onsets.threshold)
        found, position = find_candidates(onsets, waveform, self.timing[1], self.settings.onsets)
        profile = intensity_profile(waveform, position)
        intensity_db = relative_intensity(profile, waveform, hearing.pitch_hz > 0).float()
        features = BurstFeatures(
            auditory_spectrum(hearing.average, position), intensity_db, decay_time(profile)
        )
        return onsets, found, position, features

    def decide(self, periphery: Periphery, hearing: Hearing) -> Separation:
        """Detect the stops, group their bursts, and resynthesise."""
        onsets, found, position, features = self.candidates(periphery.centred, hearing)
        found = found & periphery.audible_frames
        odds = self.classifier(features).where(found, -math.inf)
        accepted = odds > math.log(self.settings.bayes.odds)
        steps = torch.zeros_like(onsets[:, 0], dtype=torch.long)
        steps.scatter_add_(1, position // STEP_SAMPLES, accepted.long())
        bursts = burst_mask(hearing.average, onsets, steps > 0, self.timing, self.settings.onsets)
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
