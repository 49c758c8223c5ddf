"""The unvoiced separator: front end, pitch tracker, unit features and SVMs."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError, ModelError
from cochsep.features.feature_set import (
    CustomFeature,
    Feature,
    Frontend,
    build_features,
    require_trust,
)
from cochsep.inference.chunks import Chunking
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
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
from cochsep.svm.bank import SvmBank
from cochsep.svm.smoothing import continues, smoothed
from cochsep.svm.thresholds import graded_mask
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from cochsep.tasks.unvoiced.target import one_pitch_frames

if TYPE_CHECKING:
    from cochsep.pitch.tandem.algorithm import Tandem

_FEW_VECTORS = 512
_FEATURE_REACH_FRAMES = 50  # The GFCC's is longest: 40, by two banks, a low-pass and the deltas.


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


class UnvoicedModel(Model):
    """Estimate the mask of the unpitched talker in frames with one pitch, and resynthesise it."""

    source_names = extracted_names = ("unvoiced",)
    has_decisions = True

    def __init__(self, analyser: Analyser, svms: SvmBank) -> None:
        super().__init__(analyser.bank)
        self.analyser = analyser
        self.svms = svms
        light = set(analyser.settings.computations) <= {"periphery", "network", "learned"}
        self.heavy = not light or bool(analyser.settings.features.custom)
        self.skips_context = analyser.network is None and not analyser.settings.features.custom

    def chunking(self, chunk_s: float | None = None) -> Chunking:
        """The fitted tracker holds no correlograms, which leaves room for longer chunks."""
        settings = self.analyser.settings
        lean = settings.pitch.salience == "fitted" and not settings.pitch.uses_tandem
        roomy = chunk_s is None and lean and not settings.features.custom
        return super().chunking(30.0 if roomy else chunk_s)

    def parts(self) -> Parts:
        """See ``Model``."""
        network, tandem = self.analyser.network, self.analyser.tandem
        parts = {
            "svm": self.svms.tensors(),
            "network": network.state_dict() if network else {},
            "tracker": self.analyser.fitted_values().state_dict(),
            "tandem": tandem.networks.state_dict() if tandem else {},
            "features": self.analyser.custom_features().state_dict(),
        }
        return {name: tensors for name, tensors in parts.items() if tensors}

    def forward(
        self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None, kept: range | None = None
    ) -> Separation:
        """See ``Model``. Only the tracker needs what lies far from the ``kept`` frames."""
        periphery = Periphery(self.bank, waveform, lengths)
        if kept is None or len(kept) == periphery.valid_frames.shape[1]:
            margins, pitch_hz = self.decide(Frontend(periphery), pitch_hz)
        else:
            margins, pitch_hz = self._decide_near(kept, periphery, pitch_hz)
        mask = graded_mask(margins, self.svms.threshold, self.analyser.settings.mask_levels)
        sources = {"unvoiced": self.resynthesis(periphery.centred, mask)}
        return Separation(
            sources, {"unvoiced": mask}, pitch_hz=pitch_hz, decisions={"unvoiced": margins}
        )

    def _decide_near(
        self, kept: range, periphery: Periphery, pitch_hz: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Equal ``decide`` in and just around the ``kept`` frames, and give NaN far from them."""
        if pitch_hz is None:
            pitch_hz = self.analyser.track(Frontend(periphery))
        first = max(0, kept.start - _FEATURE_REACH_FRAMES)
        last = kept.stop + _FEATURE_REACH_FRAMES
        near = Frontend(periphery.between(first, last))
        margins, _ = self.decide(near, pitch_hz[..., first : last + 1])
        rest = pitch_hz.shape[-1] - first - margins.shape[-1]
        margins = F.pad(margins, (first, rest), value=torch.nan)
        return margins, pitch_hz * periphery.valid_frames[:, None]

    def decide(self, frontend: Frontend, pitch_hz: Tensor | None) -> tuple[Tensor, Tensor]:
        """Give a result's ``decisions``, and the pitch, which is tracked unless it is given."""
        described = self.analyser(frontend, pitch_hz)
        if (size := described.features.shape[-1]) != self.svms.mean.shape[1]:
            raise ModelError(
                f"The model was trained on {self.svms.mean.shape[1]} features, and its "
                f"features.custom now make {size}. Train it again."
            )
        (pitch_hz, frames, features), threshold = described, self.svms.threshold[:, None]
        linked, reach = continues(frames), self.analyser.settings.svm.smoothing
        if frames.device.type == "cpu" or self.svms.weights.shape[1] > _FEW_VECTORS:
            margins = features.new_full(features.shape[:-1], torch.nan)
            values = smoothed(self.svms(features[:, frames]), linked[frames], reach)
            margins[:, frames] = values - threshold
        else:  # Picking the frames would make the host wait, which costs more than deciding all.
            values = smoothed(self.svms(features.flatten(1, 2)), linked.flatten(), reach)
            margins = (values - threshold).view(features.shape[:-1]).where(frames, torch.nan)
        return margins.transpose(0, 1), pitch_hz


def load(settings: UnvoicedSettings, parts: Parts) -> UnvoicedModel:
    """Rebuild a model from what its ``parts`` gave."""
    require_trust(settings.features)
    analyser = Analyser(settings)
    try:
        analyser.custom_features().load_state_dict(parts.get("features", {}))
    except RuntimeError as error:
        raise ModelError("The model's weights no longer fit its features.custom.") from error
    if analyser.network is not None:
        if "network" not in parts:
            raise ConfigError("This model has no network. Train it with pitch=network.")
        analyser.network.load_state_dict(parts["network"])
    if fitted := analyser.fitted_values():
        if "tracker" not in parts:
            raise ConfigError("This model has no fitted tracker. Train it with pitch=fitted.")
        fitted.load_state_dict(parts["tracker"])
    if analyser.tandem is not None:
        if "tandem" not in parts:
            raise ConfigError("This model lacks the tandem networks. Train with tandem.train=true.")
        analyser.tandem.networks.load_state_dict(parts["tandem"])
    return UnvoicedModel(analyser, SvmBank.from_tensors(parts["svm"]))
