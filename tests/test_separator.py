"""Properties that hold for the models of both recipes."""

import numpy as np
import pytest
import torch

from cochsep import CochsepError, Separator
from cochsep.auditory.resampling import resample
from cochsep.inference.chunks import pad_together
from cochsep.inference.model import Model
from tests.signals import RATE, noise

# Rounding differs between batch shapes, which can flip a unit that lies on its threshold.
FLIPS = 1e-3


def differing(first, second):
    return (first != second).float().mean().item()


def assert_same(mask, pitch_hz, expected):
    assert 0.005 < expected.masks["unvoiced"].mean() < 0.5
    assert differing(mask, expected.masks["unvoiced"]) < FLIPS
    assert ((pitch_hz - expected.pitch_hz).abs() > 0.1).float().mean() < 5 * FLIPS


@pytest.fixture(scope="module")
def excerpt(speech):
    return speech[4000:28_123]


@pytest.fixture(scope="module")
def plain(separator, excerpt):
    return separator(excerpt, RATE)


def test_sources_sum_to_the_input_and_only_one_pitch_frames_are_kept(plain, excerpt):
    torch.testing.assert_close(plain.sources["unvoiced"] + plain.sources["rest"], excerpt)
    assert plain.masks["unvoiced"].shape == (len(plain.center_hz["unvoiced"]), 152)
    assert not plain.masks["unvoiced"][:, (plain.pitch_hz > 0).sum(0) != 1].any()
    np.testing.assert_allclose(plain.times_s, np.arange(152) / 100)


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0.0), (3e4, 0.0), (0.5, 0.3)])
def test_level_and_offset_do_not_move_the_mask(separator, excerpt, plain, gain, offset):
    result = separator(gain * excerpt + offset, RATE)
    assert_same(result.masks["unvoiced"], result.pitch_hz, plain)
    error = result.sources["unvoiced"] / gain - plain.sources["unvoiced"]
    assert error.norm() < 0.05 * plain.sources["unvoiced"].norm()


def test_a_result_does_not_depend_on_its_batch(separator, excerpt, plain):
    batch = torch.stack([1e3 * noise(31_000).float(), torch.full((31_000,), torch.nan)])
    batch[1, : len(excerpt)] = excerpt
    result = separator(batch, RATE, lengths=[31_000, len(excerpt)])
    assert_same(result.masks["unvoiced"][1, :, :152], result.pitch_hz[1, :, :152], plain)
    assert not result.masks["unvoiced"][1, :, 152:].any()
    assert not any(source[1, len(excerpt) :].any() for source in result.sources.values())


def test_chunks_equal_the_whole(separator, speech):
    recording = torch.cat([speech, 0.05 * speech, speech])[
        : (2 * Model.context_frames + 270) * 160 + 7
    ]
    whole = separator(recording, RATE)
    chunked = Separator(separator.model, separator.card, chunk_s=4.5)(recording, RATE)
    assert_same(chunked.masks["unvoiced"], chunked.pitch_hz, whole)
    error = chunked.sources["unvoiced"] - whole.sources["unvoiced"]
    assert error.norm() < 0.02 * whole.sources["unvoiced"].norm()


@pytest.mark.parametrize("wave", [torch.zeros(3000), torch.full((3000,), 0.2), torch.ones(1)])
def test_silence_gives_silence(separator, wave):
    result = separator(wave, RATE)
    assert not result.sources["unvoiced"].any()
    assert not result.masks["unvoiced"].any()
    assert not result.pitch_hz.any()


def test_supplied_pitch_replaces_the_tracker(separator, excerpt, plain):
    assert_same(
        separator(excerpt, RATE, pitch_hz=plain.pitch_hz).masks["unvoiced"], plain.pitch_hz, plain
    )
    pitch_hz = plain.pitch_hz.flip(0)
    pitch_hz[:, :75] = 150
    result = separator(excerpt, RATE, pitch_hz=pitch_hz)
    assert torch.equal(result.pitch_hz, pitch_hz)
    assert not result.masks["unvoiced"][:, :75].any()
    assert result.masks["unvoiced"][:, 75:].any()


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000])
def test_other_rates_give_nearly_the_same_mask(bundled, excerpt, rate):
    wave = resample(excerpt, RATE, rate)
    result = bundled(wave + 0.2, rate)
    assert result.sources["unvoiced"].shape == wave.shape
    # Both have passed the resampler's low-pass, which takes the top 400 Hz.
    expected = bundled(resample(wave, rate, RATE), RATE)
    assert differing(result.masks["unvoiced"], expected.masks["unvoiced"]) < 0.003


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100])
def test_digital_silence_stays_silent_through_resampling(bundled, excerpt, rate):
    wave = torch.nn.functional.pad(resample(excerpt, RATE, rate), (0, 3 * rate))
    for offset in (0.0, 0.1):
        result = bundled(wave + offset, rate)
        assert not result.pitch_hz[:, 200:].any()
        assert not result.sources["unvoiced"][2 * rate :].any()


def test_each_unpads_recordings_at_another_rate(bundled, speech):
    waves = [speech[:9001], speech[:4000], speech[20_000:33_333]]
    for wave, result in zip(waves, bundled.each(waves, 8000), strict=True):
        alone = bundled(wave, 8000)
        assert differing(result.masks["unvoiced"], alone.masks["unvoiced"]) < FLIPS
        torch.testing.assert_close(result.sources["rest"] + result.sources["unvoiced"], wave)


def test_leading_axes_are_a_batch_and_integer_arrays_work(bundled, excerpt):
    samples = (30_000 * pad_together([excerpt, excerpt.flip(0)])).numpy().astype(np.int16)
    result = bundled(samples[:, None], RATE)
    assert result.masks["unvoiced"].shape == (2, 1, 128, 152)
    alone = bundled(samples[0] / 30_000, RATE)
    assert_same(result.masks["unvoiced"][0, 0], result.pitch_hz[0, 0], alone)


def test_autocast_changes_nothing(separator, excerpt, plain):
    with torch.autocast("cpu"):
        result = separator(excerpt, RATE)
    assert torch.equal(result.sources["unvoiced"], plain.sources["unvoiced"])


def test_loading_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    Separator.load(device="cpu")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("wave", "keys", "cause"),
    [
        (torch.zeros(0), {}, "no real samples"),
        (torch.tensor([0.0, torch.inf]), {}, "infinite"),
        (torch.zeros(16_000, 2), {}, "last axis"),
        (torch.zeros(16_000, 16), {}, "last axis"),
        (torch.zeros(800, 1, 64), {}, "last axis"),
        (torch.tensor([0.0, 3e38]), {}, "beyond 1e"),
        (np.array([0.0, -1e300]), {}, "beyond 1e"),
        (torch.zeros(2, 500), {"lengths": [500, 501]}, "lengths"),
        (torch.zeros(2, 500), {"lengths": [0.5, 1.0]}, "lengths"),
        (torch.zeros(500), {"pitch_hz": torch.zeros(2, 4)}, r"\(2, 5\)"),
        (torch.zeros(500), {"pitch_hz": torch.full((2, 5), torch.nan)}, "NaN"),
        (torch.zeros(500), {"sample_rate": 16}, "16 Hz"),
        (torch.zeros(500), {"sample_rate": 22_050.5}, "whole number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(bundled, wave, keys, cause):
    with pytest.raises(CochsepError, match=cause):
        bundled(wave, **{"sample_rate": RATE} | keys)
