"""A bank is the same whether it is fitted at once, resumed or divided."""

import pytest
import torch

from cochsep.errors import ModelError
from cochsep.settings import SvmSettings
from cochsep.svm import grid_search
from cochsep.svm.checkpoints import Checkpoints
from cochsep.svm.compact import CompactSolver
from cochsep.svm.grid_search import BankFit, Units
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
        BankFit(UNITS, SETTINGS, Counting(10), CPU, Checkpoints(tmp_path)).fit()
    fitting = BankFit(UNITS, SETTINGS, solver := Counting(), CPU, Checkpoints(tmp_path))
    assert fitting.missing() == list(range(10, 35))
    fitting.fit()
    assert solver.channels == 25
    assert_same(fitting.merge(), whole)


def test_shards_divide_the_channels_and_read_a_few_at_a_time(tmp_path, whole, monkeypatch):
    monkeypatch.setattr(grid_search, "_UNITS_PER_READ", 4 * 60)
    reads = []

    class Source:
        labels, folds = UNITS.labels, UNITS.folds

        def read(self, channels):
            reads.append(channels)
            return UNITS.read(channels)

    for shard in (2, 0, 1):
        fitting = BankFit(Source(), SETTINGS, Counting(), CPU, Checkpoints(tmp_path))
        assert fitting.missing()
        fitting.fit(shard, 3)
    assert sorted(channel for read in reads for channel in read) == list(range(35))
    assert max(map(len, reads)) == 4
    assert_same(fitting.merge(), whole)


class OneAtATime(Counting):
    """As on a device with less memory."""

    def channels_at_once(self, units, device):
        return 1


@pytest.mark.parametrize("solvers", [(Counting, OneAtATime), (OneAtATime, Counting)])
def test_shards_that_would_group_channels_differently_fit_each_once(tmp_path, solvers):
    solvers = [solver() for solver in solvers]
    for shard, solver in enumerate(solvers):
        fitting = BankFit(UNITS, SETTINGS, solver, CPU, Checkpoints(tmp_path, shared=True))
        fitting.fit(shard, 2)
    assert (fitting.missing(), sum(solver.channels for solver in solvers)) == ([], 35)


def test_channels_that_are_damaged_or_of_other_code_are_not_used(tmp_path):
    def start(code, shared=False):
        checkpoints = Checkpoints(tmp_path, code, shared=shared)
        return BankFit(UNITS, SETTINGS, Counting(), CPU, checkpoints)

    start("old").fit()
    content = (path := tmp_path / "channels-2-3.safetensors").read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert start("old").missing() == [2, 3]
    with pytest.raises(ModelError, match="one installation"):
        start("new", shared=True)
    assert len(start("new").missing()) == 35
