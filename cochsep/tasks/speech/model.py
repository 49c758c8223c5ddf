"""The denoiser: the auditory network finds the speech, and the refiner suppresses the rest."""

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
from cochsep.network.cues import PITCH_BINS
from cochsep.network.network import Network
from cochsep.network.refiner import Refiner
from cochsep.network.refiner_cues import Conditioning
from cochsep.network.refiners import build_refiner
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.tasks.custom import CustomModel
from cochsep.tasks.speech.conditioning import CONDITIONING_SIZE, speech_conditioning
from cochsep.tasks.speech.manners import EVENTS
from cochsep.tasks.speech.rumble import without_rumble
from cochsep.tasks.speech.settings import SpeechSettings


def denoise(
    refiner: Refiner,
    periphery: Periphery,
    conditioning: Conditioning,
    channels: Tensor,
    least_gain: float,
) -> tuple[Tensor, Tensor]:
    """Run the refiner, with the same gains for all of ``(batch, audio channels, samples)``.

    Returns:
        The speech in the same shape, and its gain in each unit: ``(batch, channels, frames)``.
    """
    refined = refiner.refine(periphery, conditioning, channels)
    return refined.sources.lerp(channels, least_gain), refiner.channel_gains(refined)[:, 0]


def mix_down(channels: Tensor) -> Tensor:
    """Average the audio channels, inverting any that would cancel the loudest."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    scaled = channels / channels.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    products = scaled @ scaled.mT
    loudest = products.diagonal(0, 1, 2).argmax(1)
    opposed = products.take_along_dim(loudest[:, None, None], 2) < 0
    return torch.where(opposed, -channels, channels).mean(1)


class SpeechModel(Model):
    """Separates speech from noise."""

    source_names = extracted_names = full_band_names = ("speech",)
    hears_channels = True

    def __init__(self, settings: SpeechSettings) -> None:
        sizes = settings.architecture
        super().__init__(GammatoneBank(**vars(sizes.bank)))
        self.settings = settings
        self.network = Network(self.bank, sizes.network, EVENTS).eval()
        self.tracker = PitchTracker(PITCH_BINS, sizes.pitch)
        self.refiner = build_refiner(
            self.bank, sizes.refiner, self.network.cues.fine_hz, conditioning=CONDITIONING_SIZE
        )

    def parts(self) -> Parts:
        """See ``Model``."""
        return {"network": self.network.state_dict(), "refiner": self.refiner.state_dict()}

    def conditioning(self, periphery: Periphery) -> Conditioning:
        """Run the auditory stages on a batch without padding, for the refiner's training."""
        cues = self.network.cues(periphery)
        return speech_conditioning(cues, self.network(cues))

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``."""
        if pitch_hz is not None:
            raise ConfigError("task=speech finds its own pitch. Leave pitch_hz out.")
        channels = without_rumble(waveform.reshape(len(waveform), -1, waveform.shape[-1]), lengths)
        periphery = Periphery(self.bank, mix_down(channels), lengths)
        cues, audible = self.network.cues(periphery), periphery.audible_frames
        output = self.network(cues, periphery.valid_frames)
        conditioning, least_gain = speech_conditioning(cues, output), self.settings.least_gain
        speech, gains = denoise(self.refiner, periphery, conditioning, channels, least_gain)
        salience = network_salience(output, self.settings.architecture.pitch)
        return Separation(
            {"speech": speech.view_as(waveform)},
            {"speech": gains * audible[:, None]},
            pitch_hz=self.tracker(salience, audible),
        )


class CustomSpeech(CustomModel):
    """Speech from noise, by a user's own network."""

    source_names = extracted_names = full_band_names = ("speech",)
    hears_channels = True


def load(settings: SpeechSettings, parts: Parts) -> Model:
    """Rebuild a model from what its ``parts`` gave."""
    if settings.custom:
        return CustomSpeech.load(settings, parts)
    model = SpeechModel(settings)
    model.network.load_state_dict(parts["network"])
    model.refiner.load_state_dict(parts["refiner"])
    return model
