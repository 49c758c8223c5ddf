"""Steps 2 and 3 of the unvoiced separator: any of its pitch trackers, and the units' features."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.errors import ConfigError, ModelError
from cochsep.features.feature_set import CustomFeature, Feature, Frontend, build_features
from cochsep.inference.model import Parts
from cochsep.network.cues import PITCH_BINS
from cochsep.network.network import Network
from cochsep.pitch.correlogram_salience import CorrelogramSalience
from cochsep.pitch.fitted.salience import FittedSalience, FittedTracker
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.runtime.compute import true_float32
from cochsep.settings import PitchSettings
from cochsep.store.digests import code_digest, digest
from cochsep.store.model_folder import version_of
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from cochsep.tasks.unvoiced.target import one_pitch_frames

if TYPE_CHECKING:
    from cochsep.pitch.tandem.algorithm import Tandem


class Description(NamedTuple):
    """What the SVMs are told about a batch."""

    pitch_hz: Tensor
    """``(batch, 2, frames)``."""
    frames: Tensor
    """The frames with exactly one pitch, boolean ``(batch, frames)``."""
    features: Tensor
    """``(channels, batch, frames, size)``. Only those frames' values are of use."""


def _pitch_stages(pitch: PitchSettings) -> tuple[nn.Module | None, PitchTracker]:
    """Give the source of saliences, unless it is the network, and their tracker."""
    if pitch.salience == "network":
        return None, PitchTracker(PITCH_BINS, pitch)
    if pitch.salience == "fitted":
        return FittedSalience(pitch), FittedTracker(pitch)
    return CorrelogramSalience(pitch), PitchTracker(CorrelogramSalience.bins, pitch)


class Analyser(nn.Module):
    """Everything before the SVMs. Training and separation share it."""

    def __init__(self, settings: UnvoicedSettings) -> None:
        super().__init__()
        self.settings = settings
        self.bank = GammatoneBank(**vars(settings.bank))
        self.network = Network(self.bank, settings.network) if settings.uses_network else None
        self.salience, self.tracker = _pitch_stages(settings.pitch)
        self.tandem: Tandem | None = None
        if "tandem" in settings.computations:
            from cochsep.pitch.tandem import algorithm  # Most models never need it.

            self.tandem = algorithm.Tandem(settings.bank.channels, settings.tandem)
        self.features = build_features(settings.features, self.network)
        self.eval()

    def forward(self, frontend: Frontend, pitch_hz: Tensor | None = None) -> Description:
        """Track the pitch unless it is given, and describe the units of the one-pitch frames."""
        periphery = frontend.periphery
        if pitch_hz is None:
            pitch_hz = self.track(frontend)
        pitch_hz = pitch_hz * periphery.valid_frames[:, None]
        frames = one_pitch_frames(pitch_hz)
        single_hz = pitch_hz.sum(1) * frames
        frames = frames & periphery.audible_frames
        parts = [feature(frontend, single_hz) for feature in self.features]
        features = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        return Description(pitch_hz, frames, features.transpose(0, 1))

    def track(self, frontend: Frontend) -> Tensor:
        """Find the pitch, ``(batch, 2, frames)``."""
        pitch = self.settings.pitch
        if not pitch.uses_tandem:
            return self._decode(frontend)
        assert self.tandem is not None
        start_hz = self._decode(frontend) if pitch.refine else None
        pitch_hz: Tensor = self.tandem(self.tandem.observe(frontend.periphery), start_hz).pitch_hz
        return pitch_hz

    def _decode(self, frontend: Frontend) -> Tensor:
        periphery = frontend.periphery
        with true_float32(periphery.waveform.device):
            if self.salience is not None:
                salience = self.salience(periphery)
            else:
                assert self.network is not None
                salience = network_salience(frontend.heard_by(self.network), self.settings.pitch)
            pitch_hz: Tensor = self.tracker(salience, periphery.audible_frames)
        return pitch_hz

    def tracker_key(self) -> str:
        """Digest all that ``track`` depends on, apart from the audio and the bank."""
        pitch = self.settings.pitch
        if self.salience is not None:
            evidence: object = code_digest(type(self.salience)), self.fitted_values().state_dict()
        else:
            assert self.network is not None
            evidence = code_digest(network_salience), self.network.state_dict()
        tandem = self.tandem_key() if pitch.uses_tandem else None
        return digest(
            pitch, version_of(pitch.salience), code_digest(PitchTracker), evidence, tandem
        )

    def tandem_key(self) -> str:
        """Digest all that the tandem algorithm depends on, apart from the audio and its start."""
        assert self.tandem is not None
        code = version_of("tandem"), code_digest(type(self.tandem))
        return digest(replace(self.tandem.settings, train=True), self.tandem.state_dict(), code)

    def fitted_values(self) -> nn.ModuleDict:
        """Give the stages of ``pitch=fitted``, whose values are stored with the model."""
        if not isinstance(self.salience, FittedSalience):
            return nn.ModuleDict()
        return nn.ModuleDict({"salience": self.salience, "dynamics": self.tracker})

    def each_feature(self) -> list[Feature]:
        """List the kinds of feature, in the order in which they are joined."""
        return [feature for feature in self.features if isinstance(feature, Feature)]

    def custom_features(self) -> nn.ModuleList:
        """Give the user's own features, whose weights are stored with the model."""
        return nn.ModuleList(one for one in self.features if isinstance(one, CustomFeature))

    def parts(self) -> Parts:
        """Give the learned state of the stages that it has, by file."""
        parts = {
            "network": self.network.state_dict() if self.network else {},
            "tracker": self.fitted_values().state_dict(),
            "tandem": self.tandem.networks.state_dict() if self.tandem else {},
            "features": self.custom_features().state_dict(),
        }
        return {name: tensors for name, tensors in parts.items() if tensors}

    def load_parts(self, parts: Parts) -> None:
        """Take what ``parts`` gave."""
        try:
            self.custom_features().load_state_dict(parts.get("features", {}))
        except RuntimeError as error:
            raise ModelError("The model's weights no longer fit its features.custom.") from error
        if self.network is not None:
            if "network" not in parts:
                raise ConfigError("This model has no network. Train it with pitch=network.")
            self.network.load_state_dict(parts["network"])
        if fitted := self.fitted_values():
            if "tracker" not in parts:
                raise ConfigError("This model has no fitted tracker. Train it with pitch=fitted.")
            fitted.load_state_dict(parts["tracker"])
        if self.tandem is not None:
            if "tandem" not in parts:
                raise ConfigError(
                    "This model lacks the tandem networks. Train with tandem.train=true."
                )
            self.tandem.networks.load_state_dict(parts["tandem"])
