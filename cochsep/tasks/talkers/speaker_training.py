"""What the network of voices learns from: several people, each heard twice in one room."""

import math
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cochsep.auditory.frames import frame_sums, hop_sums
from cochsep.auditory.resampling import resample
from cochsep.corpora.augmentation import limit_band, white_noise
from cochsep.corpora.noises import excerpt
from cochsep.corpora.rooms import another_place, reverberate
from cochsep.runtime.nested import stacked
from cochsep.scenes.generator import Scenes
from cochsep.tasks.talkers.speaker_embedding import BANDS, SpeakerFrames, VoiceNetwork

_MOST_PEOPLE = 10
_NOISES = 2
_SPEECH_ENERGY = 320 * 10 ** (-22 / 10)  # Of a frame that is 22 dB below its recording.
_PAUSED_SHARE = 0.2
_SEPARATED_SHARE = 0.3
_LEAK = 0.03
_PIECES = 4
_SHARPNESS, _MARGIN = 16.0, 0.15


class Meeting(NamedTuple):
    """Rows hold everyone's first turn, then their second, then noise alone."""

    waveform: Tensor
    """``(rows, samples)``. A batch adds a leading axis."""
    speaking: Tensor
    """``(rows, frames)``."""
    colour: Tensor
    """The gain of each band's power, ``(rows, BANDS)``."""
    rival: Tensor
    """The power of another person, from whom the turn was separated: ``(rows,)``."""


class Meetings(NamedTuple):
    """An endless supply. People share their corpus, room and microphone, so that voices decide."""

    scenes: Scenes

    def draw(self, size: int, rng: Random) -> Meeting:
        """Make a batch."""
        return stacked([self._meeting(rng) for _ in range(size)])

    def _meeting(self, rng: Random) -> Meeting:
        scenes, settings = self.scenes, self.scenes.settings
        people = scenes.speech.speakers(min(_MOST_PEOPLE, len(scenes.speech.speech)), rng)
        speeds = [rng.randint(35, 45) for _ in people]  # Each speed makes another person.
        turns = [self._turn(*one, rng) for one in 2 * list(zip(people, speeds, strict=True))]
        dry = F.pad(torch.stack(turns), (0, 0, 0, _NOISES))
        room, heard = scenes.room(rng), dry
        if room is not None:
            places = [F.normalize(another_place(room, rng), dim=0) for _ in people]
            heard = reverberate(dry, pad_sequence([*places, *places, *places[:_NOISES]], True))
        noises = [scenes.noise(room, rng) for _ in range(_NOISES)]
        gain = 0.0 if rng.random() < settings.clean_share else 10 ** (-scenes.snr_db(rng) / 20)
        shifted = [noises[0].roll(rng.randrange(scenes.samples)) * gain for _ in turns]
        heard = heard + torch.stack([*shifted, *noises])
        heard = limit_band(heard, rng) if rng.random() < settings.narrow_share else heard
        speaking = F.max_pool1d(
            (frame_sums(hop_sums(dry.square())) > _SPEECH_ENERGY).float(), 7, 1, 3
        )
        colour_db = _ripples(1, rng.uniform(0, 5), rng) + _ripples(len(dry), rng.uniform(0, 2), rng)
        rival = [(rng.random() < _SEPARATED_SHARE) * 10 ** rng.gauss(-0.3, 0.4) for _ in turns]
        return Meeting(
            heard, speaking, 10 ** (colour_db / 10), F.pad(torch.tensor(rival), (0, _NOISES))
        )

    def _turn(self, speaker: str, speed: int, rng: Random) -> Tensor:
        samples, speed = self.scenes.samples, speed + rng.randint(-1, 1)
        recording = self.scenes.speech.recording(speaker, rng)[1].waveform.float()
        turn = resample(excerpt(recording, samples * speed // 40 + 1, rng), speed, 40)[:samples]
        if rng.random() < _PAUSED_SHARE:
            turn = turn * (torch.arange(samples) < rng.uniform(0.4, 0.8) * samples)
        return turn.roll(rng.randrange(samples))


def _ripples(rows: int, spread_db: float, rng: Random) -> Tensor:
    """Make smooth random equalisers, in dB: ``(rows, BANDS)``."""
    orders = torch.arange(1, 6)[:, None]
    shapes = torch.cos(math.pi * orders * torch.linspace(0, 1, BANDS)) / orders**0.7
    return spread_db * white_noise(5 * rows, rng).view(rows, 5) @ shapes


def hear(network: VoiceNetwork, meeting: Meeting) -> tuple[Tensor, Tensor]:
    """Give the network's input and the frames of speech. A rival is masked out as a track's is."""
    own = network.powers(meeting.waveform)
    rival = own.roll(1, 1) * meeting.rival[..., None, None]
    powers = own.square() / (own + rival).clamp_min(1e-20) + _LEAK * rival
    return (powers * meeting.colour[:, :, None]).flatten(0, 1), meeting.speaking


def voice_loss(output: SpeakerFrames, speaking: Tensor) -> dict[str, Tensor]:
    """Teach where speech is, and to pick a person's other turn: for a whole turn, and a piece."""
    batch, rows, frames = speaking.shape
    people = (rows - _NOISES) // 2
    traits = output.traits.view(batch, rows, frames, -1)[:, :-_NOISES]
    pieces = torch.stack([piece.sum(2) for piece in traits.tensor_split(_PIECES, 2)], 1)
    pieces = pieces.unflatten(2, (2, people))
    voices = F.normalize(pieces.sum(1, keepdim=True), dim=-1)
    others, same = voices.flip(2).mT, torch.eye(people, device=speaking.device)

    def choice(scores: Tensor) -> Tensor:
        return -scores.log_softmax(-1).diagonal(0, -2, -1).mean()

    return {
        "speech": 2 * F.binary_cross_entropy_with_logits(output.speech, speaking.flatten(0, 1)),
        "turns": choice(_SHARPNESS * (voices @ others - _MARGIN * same)),
        "pieces": choice(pieces @ others),
    }
