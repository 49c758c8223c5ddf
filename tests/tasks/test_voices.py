"""The voice network, its examples and its loss."""

import math
from random import Random

import pytest
import soundfile
import torch

from cochsep.corpora.corpus import read_corpus
from cochsep.runtime.compute import seeded
from cochsep.scenes.generator import Scenes
from cochsep.scenes.speech_pool import SpeechPool
from cochsep.settings.refiner import SceneSettings
from cochsep.tasks.talkers.settings import VoiceSettings
from cochsep.tasks.talkers.speaker_embedding import BANDS, SpeakerFrames, VoiceNetwork
from cochsep.tasks.talkers.speaker_examples import (
    NOISE_ROWS,
    SPEEDS,
    TURN_SAMPLES,
    UNKNOWN,
    Labels,
    VoiceExamples,
)
from cochsep.tasks.talkers.speaker_training import Named, voice_loss
from tests.signals import RATE, noise


@pytest.mark.parametrize("band_width", [0, 8])
@pytest.mark.parametrize("frames", [1, 37, 38, 39, 40])
def test_padding_and_level_change_nothing(band_width, frames):
    with seeded(0):
        network = VoiceNetwork(VoiceSettings(width=8, band_width=band_width, traits=5)).eval()
        for weights in network.parameters():  # Biases too, which would leak out of the padding.
            weights.data += 0.1 * torch.randn_like(weights)
    powers = noise(2, 51, BANDS).float().exp()
    valid = torch.arange(51) < torch.tensor([[frames], [51]])
    alone, padded = network(1000 * powers[:1, :frames]), network(powers, valid)
    assert alone.embedding.shape == (1, frames, 5)
    for own, batched in zip(alone, padded, strict=True):
        torch.testing.assert_close(own[0], batched[0, :frames], atol=1e-4, rtol=1e-4)


def test_a_persons_two_turns_share_no_sound_and_only_known_people_have_numbers(tmp_path):
    """Each speaker says two tones: in a file each, or one after the other in a single file."""
    time_s, pitches = torch.arange(RATE) / RATE, {"ann": (300, 500), "bob": (700, 900)}
    for name, hz in pitches.items():
        (tmp_path / name).mkdir()
        tones = 0.1 * torch.sin(math.tau * torch.tensor(hz)[:, None] * time_s)
        for number, sound in enumerate(tones if name == "ann" else [tones.flatten()]):
            soundfile.write(tmp_path / name / f"{number}.wav", sound, RATE)
    speech = read_corpus([tmp_path])
    settings = SceneSettings(reverberant_share=0, clean_share=1)
    scenes = Scenes(SpeechPool(speech, [list(speech)], 1), [], [], settings, 1, TURN_SAMPLES)
    batch = VoiceExamples(scenes, ["cy", "bob"]).draw(3, Random(0))
    peaks_hz = torch.fft.rfft(batch.waveform[:, :4]).abs().argmax(-1) * RATE / TURN_SAMPLES
    for heard, numbers, speeds in zip(peaks_hz, batch.people, batch.speeds, strict=True):
        assert speeds[:2].equal(speeds[2:4])
        for place, number in enumerate(numbers.tolist()):
            assert number in (UNKNOWN, len(SPEEDS) + speeds[place])
            expected = pitches["ann" if number == UNKNOWN else "bob"]
            assert heard[place::2].tolist() == pytest.approx(expected, abs=2)


def test_the_loss_of_guesses_is_the_log_of_the_choices():
    """With zeros throughout, only the margin of 0.15 favours any answer, and that a wrong one."""
    people, known, rows = 3, 7, 2 * 3 + NOISE_ROWS
    output = Named(
        SpeakerFrames(torch.zeros(rows, 24), torch.zeros(rows, 24, 4)), torch.zeros(rows, known)
    )
    labels = Labels(torch.ones(1, rows, 24), torch.tensor([[2, UNKNOWN, 5]]))
    expected = {
        "false": 2 * math.log(2),
        "speech": 8 * math.log(2),
        "names": 0.7 * 2 / 3 * math.log(1 + (known - 1) * math.exp(24 * 0.15)),
        "turns": 0.5 * math.log(1 + (people - 1) * math.exp(16 * 0.15)),
        "pieces": math.log(people),
    }
    assert {k: float(v) for k, v in voice_loss(output, labels).items()} == pytest.approx(expected)


def test_one_false_syllable_costs_as_much_as_a_noise_that_is_speech_throughout():
    rows, frames = 2 + NOISE_ROWS, 160
    labels = Labels(torch.zeros(1, rows, frames), torch.tensor([[0]]))

    def cost(false_frames):
        speech = torch.where(torch.arange(frames) < false_frames, 3.0, -20.0).expand(rows, -1)
        output = Named(SpeakerFrames(speech, torch.zeros(rows, frames, 4)), torch.zeros(rows, 1))
        return float(voice_loss(output, labels)["false"])

    assert cost(25) == pytest.approx(cost(frames)) == pytest.approx(2 * math.log1p(math.exp(3)))
    assert cost(5) < 1e-3  # A click is too short for a syllable.
