"""Which device a job takes, and what it says when that one does not work."""

import pytest
import torch

from cochsep.errors import CochsepError, ConfigError
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import resolve_device, working_on
from cochsep.settings import SvmSettings
from cochsep.svm.compact import CompactSolver
from tests.svm.problems import CPU, fit_bank, rings

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs no GPU")


@without_gpu
@pytest.mark.parametrize("name", ["auto", "cuda", "cuda:0"])
def test_a_gpu_that_is_listed_but_does_not_start_is_an_error(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # As with an old driver.
    with pytest.raises(ConfigError, match=r"cannot use this job's GPU \(.*(driver|CUDA).*=cpu"):
        resolve_device(name)
    assert resolve_device("cpu") == CPU


@without_gpu
def test_a_gpu_that_slurm_has_booked_must_work_unless_it_is_hidden(cochsep, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    outcome = cochsep("demo", "output=o")
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert "cannot use this job's GPU" in outcome.err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert resolve_device("auto") == CPU


def test_cuda_adds_in_a_fixed_order_only_while_cochsep_computes(monkeypatch):
    def flags():
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with true_float32(torch.device("cuda")):
        assert flags() == (True, False)
    assert flags() == (False, True)


def test_memory_that_runs_out_for_good_is_explained_and_other_errors_pass():
    with pytest.raises(CochsepError, match="Memory ran out on cpu"), working_on(CPU):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="size"), working_on(CPU):
        torch.ones(2) + torch.ones(3)


def test_channels_that_do_not_fit_together_are_fitted_in_halves():
    class Cramped(CompactSolver):
        refused = 0

        def fit(self, points, *rest):
            if len(points) > 1:
                Cramped.refused += 1
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
            return super().fit(points, *rest)

    units, settings = rings(80, channels=48), SvmSettings(C=1, gamma=0.5)
    whole, halved = (fit_bank(units, settings, s(8, 0), CPU).bank for s in (CompactSolver, Cramped))
    assert Cramped.refused == 32
    # Products of other shapes round differently.
    torch.testing.assert_close(halved(units.features), whole(units.features), atol=1e-3, rtol=0)
