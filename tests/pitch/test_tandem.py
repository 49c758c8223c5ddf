from dataclasses import replace
from itertools import groupby, product
from random import Random

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.errors import CorpusError
from cochsep.pitch.tandem import contours
from cochsep.pitch.tandem.algorithm import Observation, Tandem
from cochsep.pitch.tandem.contours import Contours, Pitches
from cochsep.pitch.tandem.estimation import neighbourhoods, settle
from cochsep.pitch.tandem.evidence import Evidence, pitch_lags
from cochsep.pitch.tandem.networks import NeighbourhoodNetworks, Perceptrons
from cochsep.pitch.tandem.segments import Segments, join_segments, segments_of
from cochsep.pitch.tandem.training import prepare_example, train_networks
from cochsep.settings import TandemSettings
from tests.signals import RATE, harmonic, noise

CHANNELS, FRAMES = 24, 30
LOW, HIGH = slice(0, 14), slice(14, 24)
NEW = TandemSettings(compete=True, segments=True)


def randomised(network):
    for seed, weight in enumerate(network.parameters()):
        weight.data.copy_(0.3 * noise(*weight.shape, seed=seed))
    return network


def plain_network(network, index, inputs):
    weight, bias, output, offset = (p[index].detach().numpy() for p in network.parameters())
    return (output @ np.tanh(weight @ inputs + bias[:, 0]) + offset[0])[0]


def test_features_follow_their_definition():
    correlogram = noise(2, 2, 3, 240, dtype=torch.float32)
    frequency = torch.tensor([[0.001, 0.013, 0.4], [0.002, 0.021, 0.09]]).expand(2, 2, 3)
    evidence, lag = Evidence(correlogram, frequency), torch.full((3, 1), 110)
    # Cycles in 110 samples: 0.11, 1.43 and 44 in the response; 0.22, 2.31 and 9.9 in the envelope.
    expected = [[2, 1 / 20, 1], [0, 2 / 10, 1], [0.11, 0.43, 0], [0.22, 0.31, 0.1]]
    found = evidence.features_at(lag)[..., 0]
    torch.testing.assert_close(found[:, :2], correlogram[..., 110])
    torch.testing.assert_close(found[1, 2:], torch.tensor(expected))
    torch.testing.assert_close(evidence.features()[..., 110 - 40], found)


def test_batched_networks_equal_one_network_at_a_time():
    unit, inputs = randomised(Perceptrons(3, 6, 5)), noise(3, 6, 4, dtype=torch.float32)
    expected = [[plain_network(unit, c, x) for x in inputs[c].T.numpy()] for c in range(3)]
    np.testing.assert_allclose(unit(inputs).detach(), expected, atol=1e-5)

    wide, around = randomised(NeighbourhoodNetworks(20)), noise(2, 5, 20, dtype=torch.float32)
    padded = np.pad(around.numpy(), [(0, 0), (0, 0), (8, 8)])
    expected = [
        [plain_network(wide, c, x[:, c : c + 17].ravel()) for c in range(20)] for x in padded
    ]
    np.testing.assert_allclose(wide(around).detach(), expected, atol=1e-5)


def test_neighbourhoods_repeat_a_contours_end_and_zero_what_the_rival_took():
    outputs = torch.tensor([[0.1, 0.2, 0.3, -0.4, 0.5], [-1, -1, 0.9, 0.8, -1]]).T[None, ..., None]
    linked = torch.tensor([[0, 1, 1, 1, 0], [0, 0, 0, 1, 0]]).T[None].bool()
    found = neighbourhoods(outputs, linked)[0, ..., 0]
    assert found[1, 0].tolist() == pytest.approx([0.1, 0.1, 0.2, 0, -0.4])
    assert found[3, 0].tolist() == pytest.approx([0.2, 0, -0.4, -0.4, -0.4])
    assert found[2, 1].tolist() == pytest.approx([0.9, 0.9, 0.9, 0.8, 0.8])


@pytest.mark.parametrize("seed", range(5))
def test_pruning_keeps_exactly_the_runs_of_three_however_the_slots_are_shuffled(seed):
    rng, frames = Random(seed), 60
    present = [[rng.random() < 0.75 for _ in range(frames)] for _ in range(2)]
    lag = torch.tensor(present).T[None] * torch.tensor([80, 150])
    pitches = Pitches(lag, (lag > 0)[..., None].expand(1, frames, 2, 4))
    order = torch.tensor([[rng.sample([0, 1], 2) for _ in range(frames)]])
    (found, _), linked = contours.prune(contours.link(pitches.of_slots(order)))
    for row, period in zip(present, (80, 150), strict=True):
        runs = "".join("x" if here else " " for here in row).split(" ")
        expected = " ".join(run if len(run) >= 3 else " " * len(run) for run in runs)
        assert (found[0] == period).any(1).tolist() == [mark == "x" for mark in expected]
    assert torch.equal(linked, (found > 0) & (found == contours.later(found)))


@pytest.mark.parametrize(
    ("lag", "mask", "linked"),
    [
        (119, "11100000", True),
        (120, "11110000", False),
        (84, "11111110", True),
        (100, "11000000", False),
        (100, "11111111", False),
    ],
)
def test_continuity_needs_a_near_period_and_most_of_each_mask(lag, mask, linked):
    masks = [[[int(unit) for unit in text], [0] * 8] for text in ("11110000", mask)]
    pitches = Pitches(torch.tensor([[[100, 0], [lag, 0]]]), torch.tensor([masks]).bool())
    assert contours.link(pitches).linked.any() == linked


@pytest.mark.parametrize(
    ("bias", "height", "expected"), [(1, 0.75, 160), (1, 0.65, 80), (-1, 0.75, 80), (0, 0.75, 80)]
)
def test_only_a_close_peak_that_the_octave_network_prefers_takes_over(bias, height, expected):
    octave, score = Perceptrons(1, 4, 5), torch.zeros(1, 189)
    octave.output_bias.data.fill_(bias)
    score[0, [80 - 40, 160 - 40]] = torch.tensor([0.8, height])
    assert settle(octave, score, torch.tensor([80]), None).item() == expected


def scene(*voices, coherent=slice(None)):
    """Unit outputs that peak at each voice's period, in its channels and frames."""
    support = -torch.ones(1, FRAMES, CHANNELS, 189)
    for periods, channels in voices:
        peak = 0.9 - 0.2 * (pitch_lags("cpu") - periods[:, None]).abs()
        support[0, :, channels] = peak.clamp_min(-1)[:, None]
    marks = torch.zeros(1, FRAMES, CHANNELS, dtype=torch.bool)
    marks[:, coherent] = True
    return Observation(support, marks)


def glide(first, last, start, step):
    periods = torch.zeros(FRAMES, dtype=torch.long)
    periods[first:last] = start + step * torch.arange(last - first)
    return periods


def transparent(**settings):
    """A tandem whose neighbourhood networks hand on the unit's own output."""
    tandem = Tandem(CHANNELS, TandemSettings(**settings))
    tandem.networks.neighbourhood.hidden_weight.data[:, 0, 85 // 2] = 1
    tandem.networks.neighbourhood.output_weight.data[:, 0, 0] = 1
    return tandem


def periods_of(voices):
    return (RATE / voices.pitch_hz[0]).nan_to_num(posinf=0).round().long()


def test_passes_grow_two_contours_to_their_true_ends_from_three_frames():
    low, high = glide(2, 20, 150, 2), glide(10, 28, 90, -1)
    observation = scene((low, LOW), (high, HIGH), coherent=slice(13, 16))
    assert periods_of(transparent(passes=0)(observation)).any(0).sum() == 3
    assert periods_of(transparent(passes=2)(observation)).any(0).sum() == 7
    voices = transparent()(observation)
    assert torch.equal(periods_of(voices), torch.stack([low.maximum(high), low.minimum(high)]))
    assert voices.masks[0, :, :, 15].T.tolist() == [[True, False]] * 14 + [[False, True]] * 10
    expected = torch.zeros(CHANNELS, FRAMES, dtype=torch.bool)
    expected[HIGH, 2:10] = expected[LOW, 20:28] = True
    assert torch.equal(voices.unvoiced_mask[0], expected)


def test_a_trackers_start_is_corrected_bridged_and_merged():
    true = glide(3, 27, 100, 1)
    start_hz = torch.zeros(1, 2, FRAMES)
    start_hz[0, 0, 5:10] = RATE / (true[5:10] + 3)
    start_hz[0, 0, 7:10], start_hz[0, 1, 7:12] = RATE / (true[7:10] + 2), RATE / (true[7:12] - 2)
    start_hz[0, 1, 20:24] = RATE / true[20:24]
    start_hz[0, 0, 15:19] = 300  # Nothing supports this one.
    found = periods_of(transparent()(scene((true, LOW), coherent=slice(0)), start_hz))
    assert torch.equal(found, torch.stack([true, 0 * true]))


def test_too_few_channels_start_nothing_and_an_extreme_period_discards_its_contour():
    steady, rising = glide(0, 30, 120, 0), glide(0, 30, 177, 1)
    observation = scene((steady, LOW))
    observation.coherent[..., 5:] = False
    assert not transparent()(observation).pitch_hz.any()
    assert torch.equal(periods_of(transparent(min_channels=5)(observation))[0], steady)
    found = periods_of(transparent()(scene((steady, LOW), (rising, HIGH))))
    assert torch.equal(found, torch.stack([steady, 0 * steady]))


@pytest.mark.parametrize(("compete", "expected"), [(False, [100, 0]), (True, [110, 100])])
def test_competition_keeps_a_weak_voice_from_being_drawn_to_a_strong_one(compete, expected):
    observation = scene((glide(0, 30, 100, 0), LOW), (glide(0, 30, 110, 0), slice(14, 18)))
    observation.support[:, :, LOW, 110 - 40] = 0.2  # The strong voice's units also suit the other.
    start_hz = (RATE / torch.tensor([100.0, 110.0]))[None, :, None].expand(1, 2, FRAMES)
    found = periods_of(transparent(compete=compete)(observation, start_hz))
    assert found.T.tolist() == [expected] * FRAMES


@pytest.mark.parametrize(("compete", "frames"), [(False, 30), (True, 10)])
def test_competition_stops_a_contour_from_running_on_with_no_strong_support(compete, frames):
    observation = scene((glide(0, 10, 120, 0), LOW), coherent=slice(0, 10))
    observation.support[:, 10:, LOW, 120 - 40] = 0.1
    assert (periods_of(transparent(compete=compete)(observation)) == 120).sum() == frames


def test_a_t_segment_runs_from_a_shared_onset_to_its_offset_whatever_the_padding():
    energy = torch.full((1, 8, 50), 1e-3)
    energy[0, :4, 10:20] = energy[0, :4, 30:44] = energy[0, 6, 10:20] = 10.0
    found = segments_of(energy, torch.ones(1, 1, 50, dtype=torch.bool))
    inside = found.energy[0].T > 0
    assert not inside[4:].any()  # One channel's onset is no front.
    loud = energy[0, :4] > 1
    assert inside[:4][loud].all()
    assert not inside[:4, [*range(8), *range(22, 28), *range(46, 50)]].any()
    assert (found.starts[0].T & inside).sum(1).tolist() == [2] * 4 + [0] * 4
    valid = torch.arange(50)[None, None] < 38
    padded, alone = (
        segments_of(energy * valid, valid),
        segments_of(energy[..., :38], valid[..., :38]),
    )
    assert torch.equal(padded.energy[:, :38], alone.energy)


@pytest.mark.parametrize("seed", range(3))
def test_t_segments_join_contours_as_the_rule_says(seed):
    energy = noise(1, FRAMES, 6, seed=seed).float().square()
    starts, present = (
        noise(1, FRAMES, 6, seed=seed + 10) > 0.8,
        noise(1, FRAMES, 2, seed=seed + 20) > -1,
    )
    owner = (noise(1, FRAMES, 1, 6, seed=seed + 30) > 0) == torch.tensor([True, False])[:, None]
    mask, linked = owner & present[..., None], present & contours.later(present)
    dominated = torch.zeros_like(mask)
    for slot, channel in product(range(2), range(6)):
        segment, power = starts[0, :, channel].cumsum(0).tolist(), energy[0, :, channel]
        places = list(zip(segment, present[0, :, slot].tolist(), strict=True))
        for (number, here), frames in groupby(range(FRAMES), places.__getitem__):
            run, whole = list(frames), power[torch.tensor(segment) == number].sum()
            masked = (power * mask[0, :, slot, channel])[run].sum()
            dominated[0, run, slot, channel] = here and masked > power[run].sum() / 2 > whole / 4
    alone = dominated & ~dominated.flip(2)
    found = join_segments(Segments(energy, starts), Contours(Pitches(100 * present, mask), linked))
    assert torch.equal(found, (mask | alone) & ~alone.flip(2))
    assert not torch.equal(found, mask)


def example(seed):
    """Two voices that overlap in part, each with a hiss while it has no pitch."""
    rng, sources, pitch_hz = Random(seed), 0.3 * noise(2, 9600, seed=seed).float(), []
    for source, span, start in zip(sources, [(95, 130), (170, 260)], (0, 22), strict=True):
        hz, vowel = rng.uniform(*span), slice(160 * start, 160 * (start + 38))
        source[vowel] = harmonic(hz, 0.38) + 0.05 * source[vowel]
        pitch_hz.append(hz * (torch.arange(61) - start - 19).abs().lt(19))
    return sources, torch.stack(pitch_hz)


@pytest.fixture(scope="module")
def trained():
    bank, tandem = (
        GammatoneBank(32, 80, 4000),
        Tandem(32, replace(NEW, coherence=0.8, min_channels=3)),
    )
    examples = []
    for seed in range(12):
        sources, pitch_hz = example(seed)
        if seed % 2:  # Half of the method's mixtures are with noise.
            sources[seed // 2 % 2], pitch_hz[seed // 2 % 2] = 2 * noise(9600, seed=seed), 0
        mixture, energy = Periphery(bank, sources.sum(0)[None]), bank.cochleagram(sources)
        examples.append(prepare_example(mixture, pitch_hz, energy, 30))
    train_networks(tandem.networks, examples, 200, 0)
    return bank, tandem, examples


def test_trained_networks_find_the_pitches_and_masks_of_new_voices(trained):
    bank, tandem, _ = trained
    sources, pitch_hz = example(101)
    voices = tandem(tandem.observe(Periphery(bank, sources.sum(0)[None])))
    right = (voices.pitch_hz[0, :, None] - pitch_hz).abs() < 0.03 * pitch_hz
    found, units = right.any(0), voices.masks[0].sum(1)
    assert found.sum() > 0.85 * (pitch_hz > 0).sum()
    # A contour may run on at half the other's pitch, but with few units.
    assert units[right.any(1)].sum() > 0.85 * units.sum()
    energy, both = bank.cochleagram(sources), found.all(0)
    agreement = (voices.masks[0] == (energy > energy.flip(0)))[..., both].float().mean()
    assert agreement > 0.7  # Any constant mask scores one half.


def test_a_recording_gives_the_same_alone_and_in_a_padded_batch_with_silence(trained):
    bank, tandem, _ = trained
    waves = torch.stack([example(101)[0].sum(0), example(102)[0].sum(0), torch.zeros(9600)])
    joint = tandem(tandem.observe(Periphery(bank, waves, torch.tensor([9600, 4800, 9600]))))
    alone = tandem(tandem.observe(Periphery(bank, waves[1:2, :4800])))
    assert alone.pitch_hz.any()
    assert torch.equal(joint.pitch_hz[1, :, :31], alone.pitch_hz[0])
    assert torch.equal(joint.masks[1, ..., :31], alone.masks[0])
    assert not joint.pitch_hz[1, :, 31:].any()
    assert not joint.pitch_hz[2].any()


def test_training_is_seeded_and_needs_a_pitch(trained):
    examples = trained[2][:1]
    first, second, other = (Tandem(32, TandemSettings()).networks for _ in range(3))
    for networks, seed in ((first, 0), (second, 0), (other, 1)):
        train_networks(networks, examples, 2, seed)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
    assert not torch.equal(first.unit.hidden_weight, other.unit.hidden_weight)
    with pytest.raises(CorpusError, match="No source has a pitch"):
        train_networks(first, [examples[0]._replace(lag=0 * examples[0].lag)], 2, 0)


def without_values(model):
    """Give a model meta storage, which stands in for CUDA: to mix or to read it raises."""
    for module in model.modules():
        for store in (module._buffers, module._parameters):
            for name, value in store.items():
                if value is not None:
                    store[name] = torch.empty(value.shape, dtype=value.dtype, device="meta")
    return model


def test_a_pass_never_leaves_the_device_or_reads_a_value():
    bank, tandem = GammatoneBank(8), Tandem(8, NEW)
    with FakeTensorMode(), torch.no_grad():
        periphery = Periphery(without_values(bank), torch.empty(1, 400, device="meta"))
        observation = without_values(tandem).observe(periphery)
        improved = tandem.improve(observation.support, tandem.start(observation))
        assert tandem.finish(observation, improved).unvoiced_mask.device.type == "meta"
