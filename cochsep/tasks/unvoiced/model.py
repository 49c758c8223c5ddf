"""The unvoiced separator: front end, pitch tracker, unit features and SVMs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.compute import true_float32
from cochsep.errors import ConfigError
from cochsep.features.cues import PITCH_BINS
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.learned import learned_features
from cochsep.features.network import Network, NetworkOutput
from cochsep.features.pitch_based import pitch_features
from cochsep.pitch.correlogram_salience import CorrelogramSalience
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.settings import UnvoicedSettings
from cochsep.svm.bank import SvmBank
from cochsep.tasks.model import Estimate, Model, Parts
from cochsep.tasks.unvoiced.target import one_pitch_frames


class Description(NamedTuple):
    """What the SVMs are told about a batch."""

    pitch_hz: Tensor
    """``(batch, 2, frames)``."""
    frames: Tensor
    """The frames with exactly one pitch, boolean ``(batch, frames)``."""
    features: Tensor
    """Of the units in those frames, in order: ``(channels, units, size)``."""


class Analyser(nn.Module):
    """Everything before the SVMs. Training and separation share it."""

    def __init__(self, settings: UnvoicedSettings) -> None:
        super().__init__()
        self.settings = settings
        self.bank = GammatoneBank(**vars(settings.bank))
        self.network = Network(self.bank, settings.network) if settings.uses_network else None
        learned_pitch = settings.pitch.salience == "network"
        self.salience = None if learned_pitch else CorrelogramSalience(settings.pitch)
        bins = PITCH_BINS if learned_pitch else CorrelogramSalience.bins
        self.tracker = PitchTracker(bins, settings.pitch)
        self.gfcc = UnitGfcc()
        self.eval()

    def forward(self, periphery: Periphery, pitch_hz: Tensor | None = None) -> Description:
        """Track the pitch unless it is given, and describe the units of the one-pitch frames."""
        with true_float32(periphery.waveform.device):
            learned = None
            if self.network is not None:
                learned = self.network(self.network.cues(periphery), periphery.valid_frames)
            if pitch_hz is None:
                pitch_hz = self._track(periphery, learned)
            pitch_hz = pitch_hz * periphery.valid_frames[:, None]
            frames = one_pitch_frames(pitch_hz)
            features = self._features(periphery, learned, pitch_hz.sum(1) * frames)
        frames = frames & periphery.audible_frames
        return Description(pitch_hz, frames, features.transpose(0, 1)[:, frames])

    def _track(self, periphery: Periphery, learned: NetworkOutput | None) -> Tensor:
        if self.salience is not None:
            salience = self.salience(periphery)
        else:
            assert learned is not None
            salience = network_salience(learned, self.settings.pitch)
        pitch_hz: Tensor = self.tracker(salience, periphery.audible_frames)
        return pitch_hz

    def _features(
        self, periphery: Periphery, learned: NetworkOutput | None, pitch_hz: Tensor
    ) -> Tensor:
        kinds: dict[str, Callable[[], Tensor]] = {
            "pitch": lambda: pitch_features(periphery.response, pitch_hz, periphery.valid_samples),
            "gfcc": lambda: self.gfcc(periphery.response, periphery.lengths),
        }
        if learned is not None:
            kinds["learned"] = lambda: learned_features(learned)
        return torch.cat([kinds[name]() for name in self.settings.features.names], -1)


class UnvoicedModel(Model):
    """Estimate the mask of the unpitched talker in frames with one pitch, and resynthesise it."""

    source_names = extracted_names = ("unvoiced",)

    def __init__(self, analyser: Analyser, svms: SvmBank) -> None:
        super().__init__(analyser.bank)
        self.analyser = analyser
        self.svms = svms
        self.heavy = not set(analyser.settings.computations) <= {"periphery", "network", "learned"}

    def parts(self) -> Parts:
        """See ``Model``."""
        network = self.analyser.network
        return {"svm": self.svms.tensors()} | ({"network": network.state_dict()} if network else {})

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Estimate:
        """See ``Model``."""
        periphery = Periphery(self.bank, waveform, lengths)
        described = self.analyser(periphery, pitch_hz)
        margins = waveform.new_full((len(self.svms.threshold), *described.frames.shape), torch.nan)
        margins[:, described.frames] = self.svms(described.features) - self.svms.threshold[:, None]
        margins = margins.transpose(0, 1)
        mask = (margins > 0).to(waveform.dtype)
        sources = {"unvoiced": self.resynthesis(periphery.centred, mask)}
        return Estimate(sources, {"unvoiced": mask}, described.pitch_hz, {}, {"unvoiced": margins})


def load_unvoiced(settings: UnvoicedSettings, parts: Parts) -> UnvoicedModel:
    """Rebuild a model from what its ``parts`` gave."""
    analyser = Analyser(settings)
    if analyser.network is not None:
        if "network" not in parts:
            raise ConfigError("This model has no network. Train it with pitch=network.")
        analyser.network.load_state_dict(parts["network"])
    return UnvoicedModel(analyser, SvmBank.from_tensors(parts["svm"]))
