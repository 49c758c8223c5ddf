"""The features that a model's settings name, built in or a user's own."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.network.cues import CueExtractor, Cues
from cochsep.network.network import Network, NetworkOutput
from cochsep.runtime.compute import true_float32
from cochsep.settings import FeatureSettings
from cochsep.settings.features import FEATURES
from cochsep.store.digests import digest
from cochsep.store.model_folder import version_of
from cochsep.store.own_code import OwnCode


class Frontend:
    """A batch, with each network's output computed when it is first needed."""

    def __init__(self, periphery: Periphery) -> None:
        self.periphery = periphery
        self._cues: dict[CueExtractor, Cues] = {}
        self._outputs: dict[Network, NetworkOutput] = {}

    def cues_of(self, network: Network) -> Cues:
        """Give the network's input for this batch."""
        if network.cues not in self._cues:  # Several networks may share one extractor.
            self._cues[network.cues] = network.cues(self.periphery)
        return self._cues[network.cues]

    def heard_by(self, network: Network) -> NetworkOutput:
        """Give the network's output for this batch."""
        if network not in self._outputs:
            self._outputs[network] = network(self.cues_of(network), self.periphery.valid_frames)
        return self._outputs[network]


class Feature(nn.Module):
    """One kind of feature: a ``Frontend`` and a pitch ``(batch, frames)`` to each unit's values.

    Attributes:
        kind: Its name in the cache.
        uses_pitch: If false, one result serves every pitch source.
    """

    def __init__(
        self,
        kind: str,
        options: Mapping[str, Any],
        uses_pitch: bool = True,
        network: Network | None = None,
        key: str = "features",
    ) -> None:
        """``options`` are a ``_target_`` and its arguments. It hears ``network``, if given one."""
        super().__init__()
        self.kind, self.network, self._options = kind, network, dict(options)
        code = OwnCode(key, options)
        self._label = code.label
        self.call: Callable[..., Tensor] = code.as_function(2 if network is None else 1)
        built = self.call if isinstance(code.target, type) else code.target
        self.uses_pitch = bool(getattr(built, "uses_pitch", uses_pitch))

    def forward(self, frontend: Frontend, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames, size)``."""
        with true_float32(pitch_hz.device):
            if self.network is not None:
                return self.call(frontend.heard_by(self.network))
            return self.call(frontend.periphery, pitch_hz * self.uses_pitch)

    def key(self) -> str:
        """Digest all that the values depend on, apart from the audio, the bank and the pitch."""
        code = OwnCode("features", self._options).digest()
        return digest(self.kind, version_of(self.kind), self._options, code, self.state_dict())


class CustomFeature(Feature):
    """A user's function or class. Its arguments and its result are checked."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__("custom", options, key=f"features.custom.{name}")

    def forward(self, frontend: Frontend, pitch_hz: Tensor) -> Tensor:
        """Give the values, if they have the right shape."""
        values = super().forward(frontend, pitch_hz)
        shape = (len(pitch_hz), len(frontend.periphery.bank.center_hz), pitch_hz.shape[1])
        if not isinstance(values, Tensor) or values.shape[:-1] != shape or not values.numel():
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ConfigError(
                f"{self._label}: must give a tensor (batch, channels, frames, size) that starts "
                f"{shape}, and gave {found}."
            )
        return values.float()

    def check(self, units: Tensor) -> None:
        """Refuse values that would spoil a whole channel's SVM."""
        if not units.isfinite().all():
            raise ConfigError(f"{self._label}: gave NaN or infinity in a frame with one pitch.")


def build_features(settings: FeatureSettings, network: Network | None) -> nn.ModuleList:
    """Make the features in the order in which they are joined. This runs users' code."""
    kinds = [(name, FEATURES[name]) for name in settings.names]
    built = [
        Feature(name, {"_target_": k.target}, k.uses_pitch, network if k.uses_network else None)
        for name, k in kinds
    ]
    custom = [CustomFeature(name, settings.custom[name]) for name in sorted(settings.custom)]
    return nn.ModuleList([*built, *custom])
