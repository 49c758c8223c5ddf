"""The features that a model's settings name, built in or a user's own."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.compute import true_float32
from cochsep.errors import ConfigError, ModelError
from cochsep.features.ams import ams_features
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.learned import learned_features
from cochsep.features.pitch_based import pitch_features
from cochsep.network.cues import Cues
from cochsep.network.network import Network, NetworkOutput
from cochsep.settings import FeatureSettings
from cochsep.store.digests import code_digest, digest
from cochsep.store.model_folder import DEFINITIONS

TRUST_VARIABLE = "COCHSEP_TRUST"


class Scene:
    """A batch, with each network's output computed when it is first needed."""

    def __init__(self, periphery: Periphery) -> None:
        self.periphery = periphery
        self._cues: dict[Network, Cues] = {}
        self._outputs: dict[Network, NetworkOutput] = {}

    def cues_of(self, network: Network) -> Cues:
        """Give the network's input for this batch."""
        if network not in self._cues:
            self._cues[network] = network.cues(self.periphery)
        return self._cues[network]

    def heard_by(self, network: Network) -> NetworkOutput:
        """Give the network's output for this batch."""
        if network not in self._outputs:
            self._outputs[network] = network(self.cues_of(network), self.periphery.valid_frames)
        return self._outputs[network]


class Feature(nn.Module):
    """One kind of feature: a scene and a pitch ``(batch, frames)`` to values for every unit.

    Attributes:
        kind: Its name in the cache.
        uses_pitch: If false, one result serves every pitch source.
    """

    kind: str
    uses_pitch = False

    def forward(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames, size)``."""
        with true_float32(pitch_hz.device):
            return self._compute(scene, pitch_hz)

    def key(self) -> str:
        """Digest all that the values depend on, apart from the audio, the bank and the pitch."""
        return digest(self.kind, DEFINITIONS.get(self.kind), self._dependencies())

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        raise NotImplementedError

    def _dependencies(self) -> object:
        raise NotImplementedError


class _Pitch(Feature):
    kind, uses_pitch = "pitch", True

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        return pitch_features(scene.periphery.response, pitch_hz, scene.periphery.valid_samples)

    def _dependencies(self) -> object:
        return code_digest(pitch_features)


class _Gfcc(Feature):
    kind = "gfcc"

    def __init__(self) -> None:
        super().__init__()
        self.gfcc = UnitGfcc()

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        values: Tensor = self.gfcc(scene.periphery.response, scene.periphery.lengths)
        return values

    def _dependencies(self) -> object:
        return code_digest(UnitGfcc)


class _Ams(Feature):
    kind = "ams"

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        return ams_features(scene.periphery.response, scene.periphery.lengths)

    def _dependencies(self) -> object:
        return code_digest(ams_features)


class _Learned(Feature):
    kind = "learned"

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        return learned_features(scene.heard_by(self.network))

    def _dependencies(self) -> object:
        return code_digest(learned_features), self.network.state_dict()


class CustomFeature(Feature):
    """A user's function or class. ``docs/sweeps.md`` says what it must do."""

    kind = "custom"

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._options = dict(options)
        self._label = f"features.custom.{name} ({options['_target_']})"
        arguments = {key: value for key, value in options.items() if key != "_target_"}
        try:
            self._target = [resolve_name(options["_target_"])]  # A list is no submodule.
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(
                f"{self._label}: cannot be imported ({error}). Install it, or put its folder on "
                "PYTHONPATH."
            ) from error
        target = self._target[0]
        try:
            inspect.signature(target).bind(
                *[None] * (0 if inspect.isclass(target) else 2), **arguments
            )
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{self._label}: cannot be called like this ({error}).") from error
        built: Any = target(**arguments) if inspect.isclass(target) else target
        self.uses_pitch = bool(getattr(built, "uses_pitch", True))
        self.call: Callable[[Periphery, Tensor], Tensor] = (
            built if inspect.isclass(target) else partial(target, **arguments)
        )

    def _compute(self, scene: Scene, pitch_hz: Tensor) -> Tensor:
        values = self.call(scene.periphery, pitch_hz * self.uses_pitch)
        shape = (len(pitch_hz), len(scene.periphery.bank.center_hz), pitch_hz.shape[1])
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

    def _dependencies(self) -> object:
        return (
            self._options,
            code_digest(*self._target, self._options["_target_"]),
            self.state_dict(),
        )


def build_features(settings: FeatureSettings, network: Network | None) -> nn.ModuleList:
    """Make the features in the order in which they are joined. This runs users' code."""
    built: list[Feature] = []
    for name in settings.names:
        if name == "learned":
            assert network is not None
            built.append(_Learned(network))
        else:
            built.append({"pitch": _Pitch, "gfcc": _Gfcc, "ams": _Ams}[name]())
    custom = [CustomFeature(name, settings.custom[name]) for name in sorted(settings.custom)]
    return nn.ModuleList([*built, *custom])


def require_trust(settings: FeatureSettings) -> None:
    """Refuse a stored model that names code which the user has not allowed by name."""
    trusted = {name.strip() for name in os.environ.get(TRUST_VARIABLE, "").split(",")}
    targets = sorted({options["_target_"] for options in settings.custom.values()})
    if not trusted.issuperset(targets):
        raise ModelError(
            "This model's features run code that is not part of cochsep. If you trust it, set the "
            f"environment variable {TRUST_VARIABLE}={','.join(targets)}"
        )
