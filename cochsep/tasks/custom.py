"""A model that is a user's own network, from a waveform to its sources."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError, ModelError
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
from cochsep.pitch.boersma import boersma_pitch
from cochsep.settings.own_code import Options, require_trust
from cochsep.settings.shared import LearnedSettings
from cochsep.store.own_code import OwnCode

_FEWEST_SAMPLES = 4000  # Most networks fail on input shorter than their window, so it is padded.


class OwnNetwork(nn.Module):
    """The ``nn.Module`` that ``custom`` names. The shape of what it gives is checked."""

    def __init__(self, options: Options, **offered: int) -> None:
        """``offered`` holds arguments that are passed on if the user's constructor has them."""
        super().__init__()
        code = OwnCode("custom", options)
        self._label, built = code.label, code.call(**offered)
        if not isinstance(built, nn.Module):
            raise ConfigError(f"{self._label}: must give a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, built.state_dict().values())):
            raise ConfigError(f"{self._label}: has lazy layers. Run it once as it is built.")
        self.module = built
        self.eval()

    def run(self, values: Tensor, axes: Mapping[str, int]) -> Tensor:
        """Call it, and require a result with these axes."""
        result = self.module(values.clone())  # A batch is used again, so it must not change.
        if not isinstance(result, Tensor) or result.shape != tuple(axes.values()):
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise ConfigError(
                f"{self._label}: must give a tensor ({', '.join(axes)}), here "
                f"{tuple(axes.values())}, and gave {found}."
            )
        return result

    def tensors(self) -> dict[str, Tensor]:
        """Give the weights to store, unrounded and under their own names. Tied ones are copied."""
        return {name: value.clone() for name, value in self.module.state_dict().items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Take the output of ``tensors``."""
        try:
            self.module.load_state_dict(tensors)
        except RuntimeError as error:
            raise ModelError(
                f"{self._label}: the model's weights no longer fit it. Train it again."
            ) from error


class WaveformNetwork(OwnNetwork):
    """From ``(batch, samples)`` at 16 kHz to ``(batch, sources, samples)``."""

    def __init__(self, options: Options, sources: int) -> None:
        super().__init__(options, sources=sources)
        self.sources = sources

    def forward(self, waveform: Tensor) -> Tensor:
        """Run on a batch without padding."""
        batch, samples = waveform.shape
        return self.run(waveform, {"batch": batch, "sources": self.sources, "samples": samples})


class CustomModel(Model):
    """The network gives the sources. The masks and the pitch are measured on those."""

    def __init__(self, settings: LearnedSettings) -> None:
        super().__init__(GammatoneBank())
        self.settings = settings
        self.network = WaveformNetwork(settings.custom, len(self.source_names))

    @classmethod
    def load(cls, settings: LearnedSettings, parts: Parts) -> Self:
        """Rebuild a stored model, if the user trusts the code that it names."""
        require_trust([settings.custom])
        model = cls(settings)
        model.network.restore(parts["custom"])
        return model

    def parts(self) -> Parts:
        """See ``Model``."""
        return {"custom": self.network.tensors()}

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``. Each audio channel is separated on its own."""
        if pitch_hz is not None:
            raise ConfigError("A custom network takes no pitch. Leave pitch_hz out.")
        channels = waveform.reshape(len(waveform), -1, waveform.shape[-1])
        sources = self._separate(channels, lengths)
        mixture, mono = channels.mean(1), sources.mean(2)
        periphery = Periphery(self.bank, mixture, lengths)
        kept = self.bank.cochleagram(mono)
        removed = self.bank.cochleagram(mixture[:, None] - mono)
        masks = kept / (kept + removed).clamp_min(1e-30) * periphery.audible_frames[:, None, None]
        count, peak = len(self.source_names), mixture.abs().amax(1)
        pitch_hz = boersma_pitch(
            mono.flatten(0, 1), lengths.repeat_interleave(count), peak.repeat_interleave(count)
        ).unflatten(0, (-1, count))
        return Separation(
            {
                name: sources[:, n].reshape(waveform.shape)
                for n, name in enumerate(self.source_names)
            },
            dict(zip(self.source_names, masks.unbind(1), strict=True)),
            pitch_hz=nn.functional.pad(pitch_hz, (0, 0, 0, 2 - count)),
            notes={"voices": mono.new_zeros(len(mono), count, 1)},
        )

    def _separate(self, channels: Tensor, lengths: Tensor) -> Tensor:
        """Give ``(batch, sources, audio channels, samples)``.

        Padding would change what most networks give, so only recordings of one length run together.
        Digital silence stays as it is, since a network that divides by the level would give NaN.
        """
        rows = channels.flatten(0, 1)
        sources = rows.new_zeros(len(rows), self.network.sources, rows.shape[1])
        listed = (lengths.repeat_interleave(channels.shape[1]).cpu() * rows.any(1).cpu()).tolist()
        for length in set(listed) - {0}:
            places = torch.tensor([place for place, one in enumerate(listed) if one == length])
            padded = nn.functional.pad(rows[places, :length], (0, max(0, _FEWEST_SAMPLES - length)))
            sources[places, :, :length] = self.network(padded)[..., :length].to(sources)
        return sources.view(*channels.shape[:2], *sources.shape[1:]).transpose(1, 2)
