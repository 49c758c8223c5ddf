"""Every verb under CUDA's rules, with the checks that ``experiments/gpu_check`` runs on a GPU."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cochsep import Separator
from cochsep.auditory.masks import Resynthesis
from cochsep.svm.compact import CompactSolver
from cochsep.svm.thresholds import best_thresholds
from cochsep.tasks import TASKS
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.settings import OnsetSettings, StopsSettings
from cochsep.tasks.unvoiced import batched
from experiments.gpu_check.checks import Bench, all_checks
from experiments.gpu_check.material import write_material
from experiments.gpu_check.stages import Stages
from tests.emulator import GPU, CudaError, emulated_gpu
from tests.signals import RATE, noise, talker

CHECKS = all_checks(thorough=False)


@pytest.fixture(scope="module")
def depends_on(tmp_path_factory):
    write_material(folder := tmp_path_factory.mktemp("material"), 0.7)
    return folder


@pytest.fixture
def bench(depends_on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A GPU's batch of these few mixtures would be nearly all silence.
    monkeypatch.setattr(batched, "batch_samples", lambda device, heavy: 2 * RATE)
    return Bench("cuda", depends_on, thorough=False)


@pytest.mark.parametrize("name", CHECKS)
def test_an_emulated_gpu_gives_the_cpus_results(name, bench):
    with emulated_gpu() as gpu:
        figures = list(CHECKS[name](bench))
    assert figures
    assert gpu.fetched_bytes
    assert [figure for figure in figures if not figure.passes] == []


def test_a_job_names_its_device_and_solver(bench, capsys):
    with emulated_gpu():
        next(CHECKS["train unvoiced libsvm"](bench))
    log = capsys.readouterr().err
    assert "Running on cuda (emulated).\n" in log
    assert "with svm.solver=libsvm.\n" in log


def test_a_tensor_that_is_left_on_the_cpu_fails_a_verb(bench, monkeypatch):
    forward = Resynthesis.forward
    monkeypatch.setattr(
        Resynthesis, "forward", lambda self, wave, mask: forward(self, wave, mask * torch.ones(1))
    )
    with pytest.raises(CudaError, match="Mixed devices in"), emulated_gpu():
        bench.run("separate input={}/files", "cuda", "out")


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: torch.stack([x[0, 0], torch.tensor(1.0)]),
        lambda x: np.asarray(x),
        lambda x: torch.ones(2)[x[0].long()],
        lambda x: torch.rand(2, device=x.device, generator=torch.Generator()),
        lambda x: x.index_add(0, x[0].long(), x),
        lambda x: F.nll_loss(x[None], x[:1].long()),
    ],
)
def test_the_emulator_refuses_what_cuda_refuses_or_does_not_repeat(fault):
    fault(torch.zeros(2, 2))
    with pytest.raises(CudaError), emulated_gpu():
        fault(torch.zeros(2, 2, device=GPU))


def waits_of(module, *arguments):
    with emulated_gpu() as gpu, torch.no_grad():
        module.to(GPU)(*(one if one is None else one.to(GPU) for one in arguments))
    return gpu.waits


@pytest.mark.parametrize("task", [*TASKS, "onsets", "stops-paper", "unvoiced-accurate"])
def test_a_model_never_makes_the_host_wait(task):
    if task == "onsets":
        model = OnsetModel(StopsSettings(onsets=OnsetSettings(position="onsets", region="offset")))
    elif "-" in task:
        task, recipe = task.split("-")
        model = Separator.load(task, recipe=recipe, device="cpu").model
    else:
        model = Separator.load(task, device="cpu").model
    assert waits_of(model, noise(2, 400).float(), torch.tensor([400, 300]), None) == []


def test_no_stage_or_solver_makes_the_host_wait():
    assert waits_of(Stages(), talker(0, 0.1)[None]) == []
    with emulated_gpu() as gpu:
        points, ones = noise(2, 50, 3).float().to(GPU), torch.ones(2, device=GPU)
        CompactSolver(8, 0).fit(points, points[..., 0] > 0, ones, ones)
        best_thresholds(points[..., 1], points[..., 0] > 0, "hit_fa")
        assert gpu.waits == []
        points[points > 0].sum().item()
    assert gpu.waits == ["__getitem__", "item"]
