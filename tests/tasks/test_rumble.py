"""Strong rumble is removed, and a clean recording is left as it is."""

import pytest
import torch

from cochsep.scoring.metrics import snr_db
from cochsep.tasks.speech.rumble import without_rumble
from tests.signals import RATE, noise

TIME_S = torch.arange(2 * RATE) / RATE
INNER = slice(RATE // 2, -RATE // 2)


def tone(hz):
    return torch.sin(2 * torch.pi * hz * TIME_S)


def filtered(waveform):
    return without_rumble(waveform[None, None], torch.tensor([len(waveform)]))[0, 0]


@pytest.mark.parametrize("hz", [0.5, 5, 20, 33])
def test_rumble_of_the_voices_level_is_taken_out(hz):
    voice = tone(90) + tone(1010)
    # What stays is largest, at -31 dB, where the rumble just counts as a trace.
    assert snr_db(voice[INNER], filtered(voice + 1.4 * tone(hz))[INNER]) > 30


def test_a_trace_of_rumble_stays():
    clean = tone(200) + 0.01 * tone(20)  # A fixed high-pass would give 40 dB.
    assert snr_db(clean[INNER], filtered(clean)[INNER]) > 70


@pytest.mark.parametrize("samples", [1, 159, 1000, 4003])
def test_padding_and_level_change_nothing(samples):
    one = (noise(samples) + 5 * tone(15)[:samples]).float()
    batch = torch.stack([torch.cat([1e-20 * one, torch.ones(700)]), noise(samples + 700).float()])
    together = without_rumble(batch[:, None], torch.tensor([samples, samples + 700]))[0, 0]
    torch.testing.assert_close(1e20 * together[:samples], filtered(one), atol=1e-4, rtol=0)
    assert not together[samples:].any()


def test_channels_get_one_filter():
    left, right = tone(20) + tone(300), 0.01 * tone(20) + tone(300)
    both = without_rumble(torch.stack([left, right])[None], torch.tensor([len(left)]))[0]
    assert snr_db(tone(300)[INNER], both[1, INNER]) > 60  # Alone, its rumble would have stayed.
