"""The learned separator of stops and speech from noise, and the loading of either recipe."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.regions import local_best
from cochsep.inference.model import Parts
from cochsep.inference.separation import Separation
from cochsep.network.cues import PITCH_BINS
from cochsep.network.network import Network
from cochsep.network.refiner import Refiner
from cochsep.network.refiner_cues import Conditioning
from cochsep.network.refiners import build_refiner
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.tasks.speech.conditioning import CONDITIONING_SIZE, speech_conditioning
from cochsep.tasks.speech.manners import EVENTS, Sounds
from cochsep.tasks.speech.model import denoise
from cochsep.tasks.speech.rumble import without_rumble
from cochsep.tasks.stops.base_model import StopsModel
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.settings import StopsSettings

CANDIDATE_LOG_ODDS = -5.0
_MANNER_PROBABILITY = 0.25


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
        """Run the network on a batch without padding, for the refiner's training."""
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
        if self.settings.removes_rumble:
            waveform = without_rumble(waveform[:, None], lengths)[:, 0]
        periphery = self._prepare(waveform, lengths, pitch_hz)
        cues = self.network.cues(periphery)
        output = self.network(cues, periphery.valid_frames)
        peaks, offset_s = self.peaks(output.events[..., 0], periphery.audible_frames)
        limits = {"stop": self.threshold, "candidate": self.threshold.clamp_max(CANDIDATE_LOG_ODDS)}
        events = {name: offset_s.where(peaks > limit, math.nan) for name, limit in limits.items()}
        sounds = Sounds.of(output.events)
        release = sounds.release > self.settings.release_probability
        voiced, leads = output.dominance.transpose(1, 2).unbind(-1)
        pitch_hz = self.tracker(
            network_salience(output, self.settings.pitch), periphery.audible_frames
        )
        bursts, refined = (leads > 0) & release[:, None], None
        if self.refiner is not None:
            conditioning, mono = speech_conditioning(cues, output), waveform[:, None]
            mono = mono if self.settings.removes_rumble else periphery.centred[:, None]
            speech, gains = denoise(
                self.refiner, periphery, conditioning, mono, self.settings.least_gain
            )
            refined = speech[:, 0], gains * _other_unvoiced(sounds, pitch_hz)[:, None]
        return self._join(periphery, voiced.sigmoid(), bursts, pitch_hz, events, refined)


def _other_unvoiced(sounds: Sounds, pitch_hz: Tensor) -> Tensor:
    """Mark the frames that sound like a fricative or an affricate, or like speech without pitch."""
    fricative = sounds.fricative > _MANNER_PROBABILITY
    spoken = sounds.silent < _MANNER_PROBABILITY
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
