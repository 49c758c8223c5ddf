"""The two separators of stops and speech from noise: the paper's, and the learned one."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import (
    FRAME_RATE,
    HOP_SAMPLES,
    SAMPLE_RATE,
    STEP_SAMPLES,
    frame_times_s,
)
from cochsep.auditory.gammatone import GammatoneBank, remove_delay
from cochsep.auditory.haircell import at_80_db, hair_cell
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.regions import local_best
from cochsep.errors import ConfigError
from cochsep.features.bursts import (
    auditory_spectrum,
    decay_time,
    intensity_profile,
    relative_intensity,
)
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
from cochsep.network.cues import PITCH_BINS
from cochsep.network.network import Network
from cochsep.network.refiner import Refiner
from cochsep.network.refiner_cues import Conditioning
from cochsep.network.refiners import build_refiner
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.tasks.stops.bayes import BurstFeatures, StopClassifier
from cochsep.tasks.stops.conditioning import CONDITIONING_SIZE, speech_conditioning
from cochsep.tasks.stops.onsets import (
    PUBLISHED_RISE_STEPS,
    average_firing_rate,
    burst_mask,
    channel_onsets,
    find_candidates,
)
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.stops.target import (
    EVENTS,
    FRICATIVE_MANNERS,
    RELEASE_MANNERS,
    SILENT_MANNERS,
    near_stops,
)
from cochsep.tasks.stops.voiced import VoicedSegregation

CANDIDATE_LOG_ODDS = -5.0
_MANNER_PROBABILITY = 0.25
_LEAST_GAIN = 0.03  # Nothing is turned down by over 30 dB, which limits the harm of a mistake.


class StopsModel(Model):
    """Join a voiced mask and a burst mask."""

    source_names = ("speech", "stops")
    extracted_names = ("speech",)

    def __init__(self, settings: StopsSettings) -> None:
        super().__init__(GammatoneBank(**vars(settings.bank)))
        self.settings = settings

    def _prepare(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Periphery:
        if pitch_hz is not None:
            raise ConfigError("task=stops finds its own pitch. Leave pitch_hz out.")
        return Periphery(self.bank, waveform, lengths)

    def _join(
        self,
        periphery: Periphery,
        voiced: Tensor,
        bursts: Tensor,
        pitch_hz: Tensor,
        events: dict[str, Tensor],
        refined: tuple[Tensor, Tensor] | None = None,
    ) -> Separation:
        """Resynthesise. A last stage gives the speech itself, and the mask of its fricatives."""
        audible = periphery.audible_frames[:, None]
        voiced = voiced.float() * audible
        stops = (bursts & near_stops(events["stop"])[:, None] & audible).float()
        masks = {"speech": voiced.maximum(stops), "stops": stops, "voiced": voiced}
        if refined is None:
            both = torch.stack([masks[name] for name in self.source_names])
            sources = list(self.resynthesis(periphery.centred, both))
        else:
            sources = [refined[0], self.resynthesis(periphery.centred, stops)]
            masks["fricatives"] = refined[1] * audible * (1 - stops)
            masks["speech"] = masks["speech"].maximum(masks["fricatives"])
        centres_s = frame_times_s(audible.shape[-1], audible.device)
        return Separation(
            dict(zip(self.source_names, sources, strict=True)),
            masks,
            pitch_hz=pitch_hz,
            event_times_s={name: centres_s + offset_s for name, offset_s in events.items()},
        )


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


class NetworkModel(StopsModel):
    """The learned system.

    Attributes:
        threshold: The log odds that a peak of the onset output must exceed to be a stop.
    """

    threshold: Tensor

    def __init__(self, settings: StopsSettings) -> None:
        super().__init__(settings)
        self.network = Network(self.bank, settings.network, EVENTS).eval()
        self.tracker = PitchTracker(PITCH_BINS, settings.pitch)
        self.register_buffer("threshold", torch.tensor(CANDIDATE_LOG_ODDS))
        self.refiner: Refiner | None = None
        if settings.refiner.enabled:
            pitches = self.network.cues.fine_hz
            self.refiner = build_refiner(
                self.bank, settings.refiner, pitches, conditioning=CONDITIONING_SIZE
            )
            self.full_band_names = ("speech",)

    def conditioning(self, periphery: Periphery) -> Conditioning:
        """Run the network on a batch without padding, for the last stage's training."""
        cues = self.network.cues(periphery)
        return speech_conditioning(cues, self.network(cues))

    def parts(self) -> Parts:
        """See ``Model``."""
        networks = {"network": self.network, "refiner": self.refiner}
        parts = {name: one.state_dict() for name, one in networks.items() if one}
        return parts | {"detector": {"threshold": self.threshold}}

    def peaks(self, log_odds: Tensor, audible: Tensor) -> tuple[Tensor, Tensor]:
        """Give the log odds at peaks (elsewhere minus infinity), and each peak's offset."""
        log_odds = log_odds.where(audible, -math.inf)
        around = F.pad(log_odds.sigmoid(), (1, 1)).unfold(-1, 3, 1)
        offset_s = (around[..., 2] - around[..., 0]) / (around.sum(-1) + 1e-12) / FRAME_RATE
        return log_odds.where(local_best(log_odds, 4), -math.inf), offset_s

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``."""
        periphery = self._prepare(waveform, lengths, pitch_hz)
        cues = self.network.cues(periphery)
        output = self.network(cues, periphery.valid_frames)
        peaks, offset_s = self.peaks(output.events[..., 0], periphery.audible_frames)
        limits = {"stop": self.threshold, "candidate": self.threshold.clamp_max(CANDIDATE_LOG_ODDS)}
        events = {name: offset_s.where(peaks > limit, math.nan) for name, limit in limits.items()}
        manner = output.events[..., 1:].softmax(-1)
        release = manner[..., RELEASE_MANNERS].sum(-1) > self.settings.release_probability
        voiced, leads = output.dominance.transpose(1, 2).unbind(-1)
        pitch_hz = self.tracker(
            network_salience(output, self.settings.pitch), periphery.audible_frames
        )
        bursts, refined = (leads > 0) & release[:, None], None
        if self.refiner is not None:
            speech = self.refiner.refine(periphery, speech_conditioning(cues, output))
            gains = self.refiner.channel_gains(speech)[:, 0]
            kept = speech.sources[:, 0].lerp(periphery.centred, _LEAST_GAIN)
            refined = kept, gains * _other_unvoiced(manner, pitch_hz)[:, None]
        return self._join(periphery, voiced.sigmoid(), bursts, pitch_hz, events, refined)


def _other_unvoiced(manner: Tensor, pitch_hz: Tensor) -> Tensor:
    """Mark the frames that sound like a fricative or an affricate, or like speech without pitch."""
    fricative = manner[..., FRICATIVE_MANNERS].sum(-1) > _MANNER_PROBABILITY
    spoken = manner[..., SILENT_MANNERS].sum(-1) < _MANNER_PROBABILITY
    return fricative | (spoken & (pitch_hz[:, 0] == 0))


def load(settings: StopsSettings, parts: Parts) -> StopsModel:
    """Rebuild a model from what its ``parts`` gave."""
    if settings.method == "network":
        learned = NetworkModel(settings)
        learned.network.load_state_dict(parts["network"])
        learned.threshold.copy_(parts["detector"]["threshold"])
        if learned.refiner is not None:
            learned.refiner.load_state_dict(parts["refiner"])
        return learned
    model, state = OnsetModel(settings), dict(parts["bayes"])
    model.timing = tuple(state.pop("timing").tolist())
    model.classifier.load_state_dict(state)
    return model
