"""Auditory features on their own: waveforms at any rate in, named arrays out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.auditory.fixed_stage import Conversion, FixedStage, keeping_precision
from cochsep.auditory.gammatone import GammatoneBank, erb_spaced_hz
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.features.feature_set import Feature, Frontend
from cochsep.features.gfcc import COEFFICIENTS
from cochsep.features.pitch_based import single_pitch_hz
from cochsep.inference.model import Model, Parts
from cochsep.inference.runner import Runner
from cochsep.inference.separation import Separation
from cochsep.outputs.kinds import center_arrays, feature_arrays
from cochsep.runtime.devices import resolve_device
from cochsep.runtime.precision import usual_defaults
from cochsep.separator import Separator
from cochsep.settings import BankSettings
from cochsep.settings.extraction import GF_CHANNELS, FeatureBank
from cochsep.settings.features import DEFAULT_EXTRACTED, EXTRACTED, extracted_names
from cochsep.tasks.unvoiced.model import UnvoicedModel

__all__ = ["FeatureExtractor"]


class _FeatureModel(Model):
    """A model that separates nothing, and gives features instead."""

    source_names = extracted_names = ()
    differentiable = heavy = True

    def __init__(
        self,
        names: Sequence[str],
        bank: FeatureBank,
        coefficients: int | None,
        tracking: UnvoicedModel,
    ) -> None:
        super().__init__(GammatoneBank(**vars(bank.settings())))
        self.analyser, gf_bank = tracking.analyser, bank.settings(GF_CHANNELS)
        self._gf_centers = {"gf": erb_spaced_hz(**vars(gf_bank))} if "gf" in names else {}
        arguments: dict[str, dict[str, object]] = {
            "gf": {"bank": gf_bank},
            "frame_gfcc": {"bank": gf_bank, "coefficients": coefficients},
        }
        self.kinds = torch.nn.ModuleDict(
            {
                n: Feature(n, {"_target_": EXTRACTED[n].target, **arguments.get(n, {})})
                for n in names
            }
        )

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``."""
        frontend = Frontend(Periphery(self.bank, waveform, lengths))
        if pitch_hz is None:
            with torch.no_grad():
                periphery = Periphery(self.analyser.bank, waveform, lengths)
                pitch_hz = self.analyser.track(Frontend(periphery))
        pitch_hz = pitch_hz * frontend.periphery.valid_frames[:, None]
        single_hz = single_pitch_hz(pitch_hz)
        values = {name: feature(frontend, single_hz) for name, feature in self.kinds.items()}
        center_hz = {"": self.bank.center_hz} | self._gf_centers
        return Separation({}, center_hz=center_hz, pitch_hz=pitch_hz, features=values)

    def parts(self) -> Parts:
        """It has learned nothing."""
        return {}


def _description(
    names: Sequence[str], bank: FeatureBank, coefficients: int | None
) -> dict[str, object]:
    """Describe the features, for an output folder. Defaults are left out, as in older folders."""
    sizes, gf_bank = dict(vars(bank.settings())), bank.settings(GF_CHANNELS)
    if {"gf", "frame_gfcc"} & {*names} and gf_bank != BankSettings(GF_CHANNELS):
        sizes["gf_channels"] = gf_bank.channels
    if coefficients not in (None, COEFFICIENTS):
        sizes["coefficients"] = coefficients
    return {"features": names, "bank": sizes, "versions": {n: EXTRACTED[n].version for n in names}}


class FeatureExtractor(FixedStage):
    """Compute the features that ``cochsep features`` writes.

    It is a module with nothing to train or store, and follows ``.to()``. It cuts and batches
    recordings in Python, so it cannot be exported; the modules in ``features.frame_level`` can.

    ============= ========================= ==========================================
    Name          Shape                     Holds
    ============= ========================= ==========================================
    cochleagram   (channels, frames)        Each unit's energy
    gf            (channels, frames)        Cube roots of the channels' levels
    frame_gfcc    (coefficients, frames)    The cosine transform of ``gf``
    correlogram   (channels, frames, 240)   Normalised autocorrelations, from lag 0
    pitch         (channels, frames, 18)    Zero unless the frame has exactly one pitch
    gfcc          (channels, frames, 62)    Each unit's 31 cepstra, and their deltas
    spectral_gfcc (channels, frames, 62)    A cheap stand-in for ``gfcc``
    ams           (channels, frames, 45)    15 modulation bands, and their deltas
    ============= ========================= ==========================================

    The first three keep the input's level. The others are of the input brought to an RMS of 1 over
    the surrounding two seconds, as the SVMs see them. Gradients reach the waveform through all.

    Args:
        features: One name, or several.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        bank: The channels. By default there are 128 from 50 to 8000 Hz, and 64 under ``gf`` and
            ``frame_gfcc``. A bank that is given holds for every feature.
        recipe: The bundled ``unvoiced`` model that tracks the pitch: ``default`` or ``paper``.
        model: The folder of a model of your own to track it with.
        chunk_s: The length of the pieces in which long recordings are analysed.
        coefficients: How many ``frame_gfcc`` has. By default 31, or all of a smaller bank's.

    Attributes:
        names: The features that it computes.
        engine: The ``Runner`` that cuts, batches and joins the recordings.

    Raises:
        CochsepError: If a name is unknown, or the model or the device cannot be used.

    Example:
        >>> extractor = FeatureExtractor(["cochleagram", "ams"], "cpu", bank=BankSettings(32))
        >>> arrays = extractor(torch.randn(2, 4410), 44_100)
        >>> tuple(arrays["cochleagram"].shape), tuple(arrays["ams"].shape)
        ((2, 32, 11), (2, 32, 11, 45))
    """

    @usual_defaults()
    def __init__(
        self,
        features: str | Sequence[str] = DEFAULT_EXTRACTED,
        device: str | torch.device = "auto",
        *,
        bank: BankSettings | FeatureBank | None = None,
        recipe: str | None = None,
        model: str | Path | None = None,
        chunk_s: float | None = None,
        coefficients: int | None = None,
    ) -> None:
        super().__init__()
        self.names, target = extracted_names(features), resolve_device(device)
        if coefficients is not None and "frame_gfcc" not in self.names:
            raise ConfigError("coefficients has no effect unless the features include frame_gfcc.")
        tracker = Separator.load("unvoiced", model, "cpu", recipe=recipe)
        assert isinstance(tracker.model, UnvoicedModel)
        bank = FeatureBank(**vars(bank or FeatureBank()))
        made = _description(self.names, bank, coefficients)
        identity = {"task": "features", "model_id": tracker.card["id"], **made}
        if chunk_s is None and "correlogram" not in self.names:
            chunk_s = tracker.chunk_s
        built = _FeatureModel(self.names, bank, coefficients, tracker.model)
        self.engine = Runner(built.to(target), identity, chunk_s)

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        # The model is not a submodule, so that a parent's train() and optimizer skip the tracker.
        self.engine.model._apply(partial(keeping_precision, fn))  # type: ignore[no-untyped-call]
        return super()._apply(fn, recurse)

    def forward(
        self,
        waveform: Tensor | ArrayLike,
        sample_rate: int,
        *,
        lengths: Tensor | ArrayLike | None = None,
        pitch_hz: Tensor | ArrayLike | None = None,
    ) -> dict[str, Tensor]:
        """Describe ``(..., samples)``. Leading axes are a batch, never audio channels.

        Args:
            waveform: A tensor or an array, of integers or floats.
            sample_rate: In Hz, a whole number from 4,000 to 384,000.
            lengths: Valid samples of each recording, ``(...)``. The padding is ignored.
            pitch_hz: Replaces the tracker's: ``(..., 2, frames)``, with 0 for none.

        Returns:
            The arrays of ``features.npz``, on the extractor's device. Each feature has the
            module's type and the waveform's leading axes, and is zero past a recording's end.
            Beside them are ``pitch_hz``,
            ``times_s``, ``center_hz`` and, with ``gf``, ``center_hz_gf``.

        Raises:
            CochsepError: If the waveform, rate, lengths or pitch cannot be used.

        Example:
            >>> waveform = torch.randn(1600, requires_grad=True)
            >>> arrays = FeatureExtractor("frame_gfcc", "cpu")(waveform, 16_000)
            >>> sorted(arrays)
            ['center_hz', 'frame_gfcc', 'pitch_hz', 'times_s']
            >>> arrays["frame_gfcc"].sum().backward()
            >>> bool(waveform.grad.isfinite().all())
            True
        """
        result, _ = self.engine.run(waveform, sample_rate, lengths, pitch_hz)
        arrays = feature_arrays(result) | center_arrays(result.center_hz)
        return arrays | {name: self.as_result(arrays[name]) for name in self.names}
