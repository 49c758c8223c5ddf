"""The stages of task=talkers, against plain renderings of their definitions."""

import itertools

import numpy as np
import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import Mixture
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.scoring.metrics import best_order
from cochsep.tasks.talkers.chunk_alignment import TALKERS, TalkerAligner
from cochsep.tasks.talkers.clustering import cluster_streams, number_streams
from cochsep.tasks.talkers.grouping import agree
from cochsep.tasks.talkers.measures import Measure, summarise
from cochsep.tasks.talkers.settings import ClusteringSettings
from cochsep.tasks.talkers.streams import follow_contours
from tests.signals import noise, talker


def test_contours_keep_their_rows_as_others_come_and_go():
    high = [200.0, 202, 204, 206, 208, 0, 0, 0]
    low = [0.0, 0, 100, 101, 102, 103, 0, 104]
    as_tracked = [sorted(hz for hz in frame if hz) for frame in zip(high, low, strict=True)]
    padded = torch.tensor([[*frame, 0.0, 0.0][:2] for frame in as_tracked]).T
    assert follow_contours(padded[None])[0].tolist() == [high, low]


def test_streams_are_numbered_by_their_start_and_cut_at_a_jump():
    pitch_hz = torch.tensor([[[0.0, 100, 105, 150, 151, 0], [200, 200, 0, 0, 210, 210]]])
    assert number_streams(pitch_hz).tolist() == [[[0, 2, 2, 3, 3, 0], [1, 1, 0, 0, 4, 4]]]


def random_streams(seed, count, frames=120):
    rng, pitch_hz = np.random.default_rng(seed), torch.zeros(1, 2, frames)
    for index in range(count):
        start = 12 * index + rng.integers(4)
        pitch_hz[0, index % 2, start : start + rng.integers(8, 20)] = 100
    numbers = number_streams(pitch_hz)
    offsets = noise(count + 1, 3, seed=seed)[numbers]
    return numbers, noise(1, 2, frames, 3, seed=seed + 1) + offsets


def plain_beam_search(numbers, vectors, width):
    streams = [np.nonzero(numbers == n) for n in range(1, numbers.max() + 1)]
    shared = lambda a, b: len(set(streams[a][1]) & set(streams[b][1]))  # noqa: E731
    pair = max(itertools.combinations(range(len(streams)), 2), key=lambda p: shared(*p))

    def terms(labels):
        groups = [
            np.vstack([vectors[streams[s]] for s in labels if labels[s] == g]) for g in (1, -1)
        ]
        centre = np.vstack(groups).mean(0)
        between = sum(len(g) * np.outer(g.mean(0) - centre, g.mean(0) - centre) for g in groups)
        within = sum((g - g.mean(0)).T @ (g - g.mean(0)) for g in groups)
        clashes = sum(
            shared(a, b) for a, b in itertools.combinations(labels, 2) if labels[a] == labels[b]
        )
        span = np.ptp(np.concatenate([streams[s][1] for s in labels])) + 1
        return np.trace(between @ np.linalg.inv(within)), min(1, clashes / (0.1 * span))

    beam = [dict(zip(pair, (1, -1), strict=True))]
    for stream in (s for s in range(len(streams)) if s not in pair):
        tried = [labels | {stream: sign} for sign in (1, -1) for labels in beam]
        quality, penalty = np.transpose([terms(labels) for labels in tried])
        scores = (quality - quality.min()) / np.ptp(quality) - penalty
        beam = [tried[i] for i in np.argsort(-scores, kind="stable")[:width]]
    return np.array([0, *(beam[0][s] for s in range(len(streams)))])[numbers]


@pytest.mark.parametrize("width", [1, 16])
def test_clustering_equals_a_plain_beam_search_whatever_the_batch(width):
    cases = [random_streams(seed, count) for seed, count in enumerate((9, 5, 8, 2, 7))]
    numbers, vectors = (torch.cat(parts) for parts in zip(*cases, strict=True))
    found = cluster_streams(numbers, vectors, ClusteringSettings(beam=width))
    for labels, row, values in zip(found, numbers.numpy(), vectors.numpy(), strict=True):
        np.testing.assert_array_equal(labels, plain_beam_search(row, values, width))


@pytest.mark.parametrize("seed", range(4))
def test_signs_are_recovered_from_pairs_that_are_mostly_noise(seed):
    signs, scatter = noise(200, seed=seed).sign(), noise(200, 200, seed=seed + 9)
    correlation = torch.tanh(0.5 * signs[:, None] * signs + (scatter + scatter.T) / 2)
    found = agree(correlation[None], noise(1, 200, seed=seed + 5).abs())[0].sign()
    assert abs(found @ signs) == 200


def chunk_estimate(tracks, voices):
    frames = tracks.shape[1] // 160 + 1
    masks = {
        name: torch.full((1, 1, frames), track[0])
        for name, track in zip(("talker1", "talker2"), tracks, strict=True)
    }
    sources = dict(zip(masks, tracks[:, None], strict=True))
    return Separation(
        sources, masks, pitch_hz=tracks[None, :, :frames].abs() + 1, notes={"voices": voices[None]}
    )


@pytest.mark.parametrize("cue", ["voices", "shared samples"])
def test_a_swapped_chunk_is_put_back(cue):
    tracks, size = noise(2, 160 * 5 * Model.context_frames).float(), Model.context_frames
    follow, voices = (
        TalkerAligner(lambda now, before: now[0] @ before[0], size),
        torch.tensor([[2.0], [-2.0]]) * (cue == "voices"),
    )
    follow(chunk_estimate(tracks[:, : 160 * 3 * size], voices), slice(0, 2 * size))
    later = tracks[:, 160 * size :] if cue != "voices" else noise(2, 160 * 4 * size, seed=1).float()
    found = follow(chunk_estimate(later.flip(0), -voices), slice(size, 4 * size))
    expected = chunk_estimate(later, voices)
    for part in ("sources", "masks", "pitch_hz"):
        torch.testing.assert_close(getattr(found, part), getattr(expected, part))


def test_order_of_tracks_is_chosen_for_each_mixture():
    sources = noise(2, 2, 500)
    estimates = torch.stack([sources[0], sources[1].flip(0)]) + 0.1 * noise(2, 2, 500, seed=1)
    assert (best_order(sources, estimates) - sources).abs().max() < 0.6


def test_scores_follow_from_a_known_leak():
    first, second = (wave - wave.mean() for wave in (talker(0), talker(1)))
    second = second - first * (first @ second) / (first @ first)
    sources = torch.stack([first, second * first.norm() / second.norm()])
    mixture, scorer = Mixture(sources.sum(0), sources), Measure(GammatoneBank(32))
    scores = [
        scorer(
            "a",
            pair,
            mixture,
            Separation(dict(zip(TALKERS, 3 * (sources.flip(0) + leak * sources), strict=True))),
        )
        for pair, leak in (("same sex", 0.1), ("different sex", 0.01))
    ]
    summary = summarise(scores)
    assert [group["si_snri_db"] for group in summary["by_pair"]] == pytest.approx(
        [20, 40], abs=0.01
    )
    assert summary["si_snri_db"] == pytest.approx(30, abs=0.01)
    assert summary["stoi"] > summary["mixture"]["stoi"]
    assert summary["voiced_only"]["si_snri_db"] is None
