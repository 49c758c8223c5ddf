"""The features that a model's settings name, built in or a user's own."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError, ModelError
from cochsep.network.cues import Cues
from cochsep.network.network import Network, NetworkOutput
from cochsep.runtime.compute import true_float32
from cochsep.settings import FeatureSettings, TaskSettings
from cochsep.settings.features import FEATURES
from cochsep.store.digests import code_digest, digest
from cochsep.store.model_folder import version_of

TRUST_VARIABLE = "COCHSEP_TRUST"


class Frontend:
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

    def __init__(
        self,
        kind: str,
        options: Mapping[str, Any],
        uses_pitch: bool = True,
        network: Network | None = None,
    ) -> None:
        """``options`` are a ``_target_`` and its arguments. It hears ``network``, if given one."""
        super().__init__()
        self.kind, self.network, self._options = kind, network, dict(options)
        target, arguments = _resolved(options)
        built: Any = target(**arguments) if inspect.isclass(target) else target
        self.uses_pitch = bool(getattr(built, "uses_pitch", uses_pitch))
        self.call: Callable[..., Tensor] = (
            built if inspect.isclass(target) else partial(target, **arguments)
        )

    def forward(self, frontend: Frontend, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames, size)``."""
        with true_float32(pitch_hz.device):
            if self.network is not None:
                return self.call(frontend.heard_by(self.network))
            return self.call(frontend.periphery, pitch_hz * self.uses_pitch)

    def key(self) -> str:
        """Digest all that the values depend on, apart from the audio, the bank and the pitch."""
        code = _code(self._options)
        return digest(self.kind, version_of(self.kind), self._options, code, self.state_dict())


def _resolved(options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    arguments = {key: value for key, value in options.items() if key != "_target_"}
    return resolve_name(options["_target_"]), arguments


def _code(options: Mapping[str, Any]) -> str:
    return code_digest(_resolved(options)[0], options["_target_"])


class CustomFeature(Feature):
    """A user's function or class. Its arguments and its result are checked."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        label = f"features.custom.{name} ({options['_target_']})"
        try:
            target, arguments = _resolved(options)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(
                f"{label}: cannot be imported ({error}). Install it, or put its folder on "
                "PYTHONPATH."
            ) from error
        try:
            inspect.signature(target).bind(
                *[None] * (0 if inspect.isclass(target) else 2), **arguments
            )
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{label}: cannot be called like this ({error}).") from error
        super().__init__("custom", options)
        self._label = label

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


def custom_code(settings: TaskSettings) -> list[str]:
    """Digest a model's custom features, since one made before an edit is another model."""
    digests = []
    for options in getattr(settings, "features", FeatureSettings()).custom.values():
        with suppress(ImportError, AttributeError, ValueError):  # Building it says what is wrong.
            digests.append(_code(options))
    return sorted(digests)


def require_trust(settings: FeatureSettings) -> None:
    """Refuse a stored model that names code which the user has not allowed by name."""
    trusted = {name.strip() for name in os.environ.get(TRUST_VARIABLE, "").split(",")}
    targets = sorted({options["_target_"] for options in settings.custom.values()})
    if not trusted.issuperset(targets):
        raise ModelError(
            "This model's features run code that is not part of cochsep. If you trust it, set the "
            f"environment variable {TRUST_VARIABLE}={','.join(targets)}"
        )
