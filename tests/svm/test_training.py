"""A bank is the same whether it is fitted at once, resumed or divided."""

import pytest
import torch

from cochsep.settings import SvmSettings
from cochsep.svm import training
from cochsep.svm.compact import CompactSolver
from cochsep.svm.training import BankFit, Units
from tests.signals import noise
from tests.svm.problems import CPU, fit_bank

SETTINGS = SvmSettings(C=[0.1, 1], gamma=0.3, folds=2)
FEATURES = noise(35, 60, 2).float()
UNITS = Units(FEATURES, FEATURES.prod(-1) > 0, (torch.arange(60) % 2)[:, None].expand(60, 2))


class Counting(CompactSolver):
    def __init__(self, limit=None):
        super().__init__(8, 0)
        self.channels, self.limit = 0, limit

    def fit(self, points, *rest):
        if self.channels == self.limit:
            raise KeyboardInterrupt
        self.channels += len(points)
        return super().fit(points, *rest)


@pytest.fixture(scope="module")
def whole():
    return fit_bank(UNITS, SETTINGS, Counting(), CPU)


def assert_same(found, expected):
    torch.testing.assert_close(found.bank.tensors(), expected.bank.tensors(), atol=0, rtol=0)
    assert found.cost.equal(expected.cost)


def test_finished_channels_are_not_fitted_again(tmp_path, whole):
    with pytest.raises(KeyboardInterrupt):
        BankFit(UNITS, SETTINGS, Counting(10), CPU, tmp_path).fit()
    fitting = BankFit(UNITS, SETTINGS, solver := Counting(), CPU, tmp_path)
    assert fitting.missing() == list(range(10, 35))
    fitting.fit()
    assert solver.channels == 25
    assert_same(fitting.merge(), whole)


def test_shards_divide_the_channels_and_read_a_few_at_a_time(tmp_path, whole, monkeypatch):
    monkeypatch.setattr(training, "_UNITS_PER_READ", 4 * 60)
    reads = []

    class Source:
        labels, folds = UNITS.labels, UNITS.folds

        def read(self, channels):
            reads.append(channels)
            return UNITS.read(channels)

    for shard in (2, 0, 1):
        fitting = BankFit(Source(), SETTINGS, Counting(), CPU, tmp_path)
        assert fitting.missing()
        fitting.fit(shard, 3)
    assert sorted(channel for read in reads for channel in read) == list(range(35))
    assert max(map(len, reads)) == 4
    assert_same(fitting.merge(), whole)
