"""What both separators of stops share: they join a voiced mask and a burst mask."""

import torch
from torch import Tensor

from cochsep.auditory.frames import frame_times_s
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.stops.target import near_stops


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
        """Build the result from the masks.

        ``refined`` is the refiner's speech and its mask of fricatives. Without it, the speech is
        resynthesised from the masks.
        """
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
