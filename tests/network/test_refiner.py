import math

import pytest
import torch
import torch.nn.functional as F

from cochsep.auditory.frames import frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import CONTEXT_FRAMES as PERIPHERY_FRAMES
from cochsep.auditory.periphery import Periphery
from cochsep.inference.model import Model
from cochsep.network.network import CONTEXT_FRAMES as NETWORK_FRAMES
from cochsep.network.refiner import TRUNK_REACH_FRAMES, RefinerOutput
from cochsep.network.refiner_cues import Cells, Conditioning
from cochsep.network.refiners import REACH_FRAMES, build_refiner
from cochsep.runtime.compute import seeded
from cochsep.settings.refiner import RefinerSettings
from tests.signals import RATE, noise

BANK = GammatoneBank(16)

both_kinds = pytest.mark.parametrize("cells", [0, 4], ids=["patches", "cells"])


def refiner(sources=1, window=640, cells=0):
    settings = RefinerSettings(window_samples=window, band_width=8, frame_width=8, cell_width=cells)
    with seeded(0):
        made = build_refiner(
            BANK, settings, torch.tensor([100.0, 200.0]), conditioning=1, sources=sources
        )
        for weights in made.requires_grad_(False).parameters():  # Some start too small to tell.
            weights += 0.05 * torch.randn_like(weights)
    return made


def conditioning(batch, sources, samples):
    shape = batch, sources, frame_count(samples)
    return Conditioning(noise(*shape, 1, 16).float(), noise(*shape, 2).float().softmax(-1))


def test_an_uncontested_cell_passes_unchanged_and_two_sources_share_all_of_one():
    correction = noise(1, 2, 3, 2, 5)
    alone = RefinerOutput(torch.full((1, 1, 3, 5), 200.0).double(), correction[:, :1]).masks()
    torch.testing.assert_close(alone, torch.ones_like(alone))
    both = RefinerOutput(200 + noise(1, 2, 3, 5), correction).masks()
    torch.testing.assert_close(both.sum(1), torch.ones_like(both[:, 0]))
    assert both.imag.abs().mean() > 0.05


@both_kinds
@pytest.mark.parametrize(("samples", "sources"), [(1700, 1), (1860, 1), (1700, 2)])
def test_padding_and_neighbours_change_nothing(samples, sources, cells):
    network, waves = refiner(sources, cells=cells), noise(2, 4000).float()
    given = conditioning(2, sources, 4000)
    batch = network.refine(Periphery(BANK, waves, torch.tensor([4000, samples])), given)
    own = Conditioning(*(part[1:, :, : frame_count(samples)] for part in given))
    alone = network.refine(Periphery(BANK, waves[1:, :samples]), own)
    torch.testing.assert_close(batch.sources[1:, :, :samples], alone.sources, atol=1e-4, rtol=0)


@both_kinds
def test_exchanging_the_hints_exchanges_the_sources(cells):
    network, periphery = refiner(2, 1024, cells), Periphery(BANK, noise(2, 2000).float())
    given = conditioning(2, 2, 2000)
    first = network.refine(periphery, given).sources
    second = network.refine(periphery, Conditioning(*(part.flip(1) for part in given))).sources
    torch.testing.assert_close(first, second.flip(1))
    assert (first - second).std() > 0.01 * first.std()


@both_kinds
def test_the_length_of_the_spans_changes_nothing(monkeypatch, cells):
    network, given = refiner(2, 1024, cells), conditioning(2, 2, 22_400)
    periphery = Periphery(BANK, noise(2, 22_400).float(), torch.tensor([22_400, 10_500]))
    monkeypatch.setattr("cochsep.network.refiners.block_size", lambda *_: 1000)
    whole = network.refine(periphery, given).sources
    monkeypatch.setattr("cochsep.network.refiners.block_size", lambda *_: 3)
    torch.testing.assert_close(network.refine(periphery, given).sources, whole)


def test_an_untrained_stage_on_cells_follows_its_first_hint():
    with seeded(0):
        network = build_refiner(
            BANK, RefinerSettings(cell_width=16), torch.ones(2), conditioning=1, sources=2
        )
    wave, given = noise(1, 4000).float(), conditioning(1, 2, 4000)
    sure = torch.tensor([2.0, -2.0]).view(1, 2, 1, 1, 1).expand_as(given.units)
    with torch.no_grad():
        masks = network.refine(Periphery(BANK, wave), given._replace(units=sure)).masks
    # The odds are e^3, e^-1 and the rest's 1. Random weights move the shares a little.
    expected = torch.tensor([3.0, -1.0, 0.0]).softmax(0)[:2]
    torch.testing.assert_close(masks.real.mean((0, 2, 3)), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize(("cells", "reach"), [(0, TRUNK_REACH_FRAMES), (4, REACH_FRAMES)])
def test_its_reach_fits_in_the_overlap_of_chunks(cells, reach):
    heard = noise(1, 120, 8, 200).requires_grad_()
    output = refiner(cells=cells).double()(Cells(heard, noise(1, 1, 120, 3, 200)))
    output.log_odds[0, 0, 0].sum().backward()
    assert heard.grad[0].flatten(1).any(1).nonzero().max() == reach
    window_frames = 7  # Half of the longest window.
    assert PERIPHERY_FRAMES + NETWORK_FRAMES + reach + window_frames <= Model.context_frames


def test_the_phase_cues_give_a_tones_frequency_and_a_clicks_time():
    tone = torch.sin(2 * math.pi * 1010 / RATE * torch.arange(3200))
    click = F.one_hot(torch.tensor(1640), 3200).float()
    cues = (
        refiner()
        .cues(Periphery(BANK, torch.stack([tone, click])), conditioning(2, 1, 3200))
        .mixture
    )
    advance, step = torch.complex(*cues[0, 10, 4:6, 40]), torch.complex(*cues[1, 10, 6:8, 40])
    assert advance.angle() == pytest.approx(2 * math.pi * 10 * 0.01, abs=1e-3)  # 10 Hz for 10 ms.
    assert (-step).angle() == pytest.approx(-2 * math.pi * 40 / 640, abs=1e-3)  # 40 samples late.
