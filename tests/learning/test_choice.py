"""Which weights a training keeps."""

import csv
from dataclasses import replace
from random import Random

import pytest
import torch

from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.curves import mark_kept
from cochsep.network.layers import halved
from cochsep.store.folder import Folder
from tests.learning.toy import SCHEDULE, Curve, Fit, train


def marked_steps(output):
    with (output / "training/network.csv").open() as file:
        return [int(row["step"]) for row in csv.DictReader(file) if row["kept"] == "1"]


def scripted(network, values, seen):
    """Score the steps 0, 20, 40 and 45 by ``values``. The draws differ by as much as they do."""

    def measure():
        seen.append({name: value.clone() for name, value in network.state_dict().items()})
        return values[len(seen) - 1] * torch.linspace(1, 2, 202, dtype=torch.float64)

    return measure


@pytest.mark.parametrize(
    ("values", "place", "higher"),
    [([5, 4, 5, 2], 0, True), ([1, 4, 2, 3], 1, False), ([1, 2, 3, 4], 3, True)],
)
def test_the_best_scored_weights_are_kept_as_they_will_be_stored(tmp_path, values, place, higher):
    network, seen, sign = Fit(), [], 1 if higher else -1
    score = DevelopmentScore("s", higher, scripted(network, [sign * v for v in values], seen))

    record = train(network, tmp_path, adapts=True, score=score)

    assert [record["step"]] == marked_steps(tmp_path) == [[0, 20, 40, 45][place]]
    torch.testing.assert_close(network.state_dict(), seen[place], rtol=0, atol=0)
    torch.testing.assert_close(halved(seen[place]), seen[place], rtol=0, atol=0, check_dtype=False)
    gain = values[place] - values[0]
    assert record["gain"] == gain
    assert record["gain_interval"] == pytest.approx([1.03 * gain, 1.975 * gain], rel=0.01)


def test_a_resumed_run_remembers_its_start_and_can_go_back_to_it(tmp_path):
    opposite, network = Curve(sign=-1), Fit()
    start = halved({name: value.clone() for name, value in network.state_dict().items()})
    with pytest.raises(KeyboardInterrupt):
        train(network, tmp_path, Curve(failing_draw=15), opposite, adapts=True)
    record = train(network := Fit(), tmp_path, None, opposite, adapts=True)
    assert (record["step"], record["gain"]) == (0, 0)
    torch.testing.assert_close(network.state_dict(), start, rtol=0, atol=0, check_dtype=False)


def test_finished_curves_can_mark_another_step(tmp_path):
    train(Fit(), tmp_path, None, Curve(), replace(SCHEDULE, steps=10), adapts=True)
    before = (tmp_path / "training/network.csv").read_text().splitlines()
    assert marked_steps(tmp_path) == [10]
    mark_kept(Folder(tmp_path, "train"), "network", 0)
    after = (tmp_path / "training/network.csv").read_text().splitlines()
    assert marked_steps(tmp_path) == [0]
    assert [line[:-1] for line in after] == [line[:-1] for line in before]


@pytest.mark.parametrize("optimizer", [{}, {"_target_": "torch.optim.AdamW", "amsgrad": True}])
def test_dropout_frozen_and_unused_layers_train_and_resume(tmp_path, optimizer):
    def network():
        fit = Fit()
        fit[1] = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Dropout(0.1))
        fit[0].requires_grad_(False).unused = torch.nn.Parameter(torch.ones(5, 5))
        return fit

    options = {"optimizer": optimizer, "rounds": False}
    with pytest.raises(KeyboardInterrupt):
        train(network(), tmp_path / "broken", Curve(failing_draw=15), **options)
    train(resumed := network(), tmp_path / "broken", **options)
    train(whole := network(), tmp_path / "whole", **options)

    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert torch.equal(whole[0].weight, Fit()[0].weight)
    x, y = Curve().draw(50, Random(0))
    assert (whole(x).y - y).square().mean() < 0.5 * (Fit()(x).y - y).square().mean()
