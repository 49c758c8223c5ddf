import random
from dataclasses import replace

import pytest
import torch

from cochsep import CochsepError, Separator
from cochsep.auditory import periphery
from cochsep.auditory.frames import frame_count
from cochsep.auditory.resampling import resample, to_analysis_rate
from cochsep.inference.chunks import Chunking, Recording, cut
from cochsep.inference.joining import Joiner
from cochsep.inference.model import Model
from cochsep.network import network
from cochsep.pitch.tracker import BLOCK_FRAMES, MARGIN_FRAMES
from tests.models import Shares, separator_of
from tests.signals import RATE, noise


@pytest.mark.parametrize("rate", [8000, 11_025, RATE, 44_101])
def test_chunks_cover_each_frame_once_whatever_the_blocks(rate):
    rng = random.Random(rate)
    for frames in (0, Model.context_frames + 99, Model.context_frames + 100, 1234):
        for extra in (1, rate // 100):
            wave = torch.arange(frames * rate // 100 + extra).float()
            blocks = wave.tensor_split(sorted(rng.choices(range(len(wave)), k=9)))
            whole, streamed = (
                list(cut(Recording(rate), b, Chunking(100, Model.context_frames)))
                for b in ([wave], blocks)
            )
            edges = [0, *(chunk.last for chunk in whole)]
            assert [chunk.first for chunk in whole] == edges[:-1]
            assert edges[-1] == frame_count(-(-len(wave) * RATE // rate))
            assert [chunk.final for chunk in whole] == [False] * (len(whole) - 1) + [True]
            for one, other in zip(whole, streamed, strict=True):
                assert one[1:5] == other[1:5]
                assert torch.equal(other.audio, wave.narrow(0, one.origin, len(one.audio)))


def test_an_endless_recording_is_read_only_as_far_as_the_next_chunk_needs():
    seconds = iter(range(10**9))
    chunks = cut(Recording(RATE), (torch.zeros(RATE) for _ in seconds), Chunking(1000, 350))
    assert max(len(next(chunks).audio) for _ in range(50)) < 18 * RATE
    assert next(seconds) == 504


@pytest.mark.parametrize("rate", [8000, 8001, 11_025, RATE, 48_000])
def test_joined_chunks_equal_one_pass_through_both_resamplers(rate):
    wave = noise(12 * rate + 7).float()
    result = separator_of(Shares(), 4.5)(wave, rate)
    analysed = to_analysis_rate(wave, rate)
    expected = Shares()(analysed[None], torch.tensor([len(analysed)]), None)
    torch.testing.assert_close(
        result.sources["talker1"], resample(analysed / 2, RATE, rate)[: len(wave)]
    )
    torch.testing.assert_close(sum(result.sources.values()), wave)
    torch.testing.assert_close(result.masks["talker2"], expected.masks["talker2"][0])
    torch.testing.assert_close(result.decisions["talker1"], expected.decisions["talker1"][0])


def test_supplied_pitch_reaches_each_chunk():
    pitch_hz = noise(2, 1001).abs().float()
    result = separator_of(Shares(), 2)(torch.ones(10 * RATE), RATE, pitch_hz=pitch_hz)
    assert torch.equal(result.pitch_hz, pitch_hz)


class Counting(Shares):
    """Its follower multiplies a recording's n-th chunk by n."""

    def chunk_aligner(self):
        seen = []

        def follow(estimate, kept):
            samples = estimate.notes["lengths"].item()
            assert estimate.sources["talker1"].shape == (1, samples)
            assert estimate.masks["talker1"].shape == (1, 4, frame_count(samples))
            assert kept.start == (Model.context_frames if seen else 0)
            seen.append(kept)
            return replace(
                estimate, sources={n: len(seen) * s for n, s in estimate.sources.items()}
            )

        return follow


def test_each_recording_has_a_follower_that_sees_its_chunks_in_order_and_seams_fade():
    waves = [torch.ones(seconds * RATE) for seconds in (16, 1, 12)]
    for wave, result in zip(waves, separator_of(Counting(), 4).each(waves, RATE), strict=True):
        gain = 2 * result.sources["talker1"]
        assert gain[RATE // 2 :: 4 * RATE].tolist() == [1, 2, 3, 4][: -(-len(wave) // (4 * RATE))]
        assert gain.diff().abs().max() <= torch.pi / 2 / 320 + 1e-6  # A raised cosine of 20 ms.
        torch.testing.assert_close(sum(result.sources.values()), wave)


def test_batches_hold_recordings_of_like_length():
    model, waves = Shares(), [torch.ones(s * RATE) for s in (1, 8) * 16]
    separator_of(model).each(waves, RATE)
    assert model.batches == [[RATE] * 16, *[[8 * RATE] * 2] * 8]


class Cramped(Shares):
    def forward(self, waveform, lengths, pitch_hz):
        if waveform.numel() > 3 * RATE:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return super().forward(waveform, lengths, pitch_hz)


def test_batches_shrink_until_they_fit_and_stay_small():
    model, waves = Cramped(), list(noise(20, RATE).float())
    for wave, result in zip(waves, separator_of(model).each(waves, RATE), strict=True):
        assert torch.equal(result.sources["talker1"], wave / 2)
    assert model.batches == [[RATE] * 2] * 10
    with pytest.raises(CochsepError, match="lower chunk_s"):
        separator_of(model)(torch.ones(4 * RATE), RATE)


def test_memory_that_runs_out_while_joining_loses_nothing(monkeypatch):
    waves = [torch.ones(seconds * RATE) for seconds in (3, 3, 3)]
    errors, join = [None, RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR")], Joiner.join

    def cramped(*arguments):
        if errors and (error := errors.pop(0)):
            raise error
        return join(*arguments)

    monkeypatch.setattr(Joiner, "join", cramped)
    results = separator_of(model := Shares()).each(waves, RATE)
    assert [len(batch) for batch in model.batches] == [3, 1, 1, 1]
    assert all(torch.equal(result.sources["talker1"], waves[0] / 2) for result in results)


def test_a_loud_passage_does_not_spoil_a_quiet_one(bundled, speech):
    quiet = 1e-4 * speech[:32_000]
    separator = Separator(bundled.model, bundled.card, chunk_s=4)
    alone, beside = (
        separator(torch.cat([gain * speech[:32_000], quiet, quiet, quiet]), RATE)
        for gain in (1e-4, 1e3)
    )
    masks = [result.masks["unvoiced"][:, 600:] for result in (alone, beside)]
    assert masks[0].mean() > 0.005
    assert (masks[0] != masks[1]).float().mean() < 1e-3  # Units on their thresholds.


def test_decisions_are_positive_where_the_mask_is_and_nan_in_the_padding(bundled, speech):
    result = bundled(speech[:16_000].expand(2, -1), RATE, lengths=[16_000, 8000])
    assert result.masks["unvoiced"].any()
    assert torch.equal(result.decisions["unvoiced"] > 0, result.masks["unvoiced"] > 0.5)
    assert result.decisions["unvoiced"][1, :, 51:].isnan().all()


def test_chunks_overlap_by_whole_blocks_that_cover_every_shared_stage():
    reach = periphery.CONTEXT_FRAMES + network.CONTEXT_FRAMES + BLOCK_FRAMES + MARGIN_FRAMES
    assert Model.context_frames >= reach
    assert Model.context_frames % BLOCK_FRAMES == 0
