"""CUDA must agree with the CPU. Without a GPU, fake tensors still catch a misplaced one."""

import copy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from cochsep import Separator
from cochsep.auditory.correlogram import autocorrelation, envelope
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.haircell import hair_cell
from cochsep.auditory.masks import Resynthesis
from cochsep.auditory.periphery import Periphery
from cochsep.compute import true_float32
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features
from cochsep.network.network import Network
from cochsep.pitch.correlogram_salience import CorrelogramSalience
from cochsep.pitch.network_salience import network_salience
from cochsep.pitch.tracker import PitchTracker
from cochsep.settings import BankSettings, NetworkSettings, PitchSettings, SvmSettings
from cochsep.svm.compact import CompactSolver
from cochsep.svm.thresholds import best_thresholds
from cochsep.tasks import TASKS
from cochsep.tasks.stops.model import OnsetModel
from cochsep.tasks.stops.settings import OnsetSettings, StopsSettings
from tests.signals import RATE, talker
from tests.svm.problems import CPU, fit_bank, rings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Stages(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.bank = GammatoneBank(16)
        self.resynthesis, self.gfcc = Resynthesis(self.bank), UnitGfcc()
        self.network = Network(self.bank, NetworkSettings()).eval()
        self.salience = CorrelogramSalience(PitchSettings())
        self.tracker = PitchTracker(64, PitchSettings(max_step=3, jump=0.01))

    @torch.no_grad()
    def forward(self, wave):
        """Give the continuous outputs, and those that pass through a hard decision."""
        with true_float32(wave.device):
            periphery = Periphery(self.bank, wave)
            response, energy = periphery.response, self.bank.cochleagram(wave)
            learned = self.network(self.network.cues(periphery), periphery.valid_frames)
            pitch_hz = self.tracker(
                network_salience(learned, PitchSettings()), periphery.audible_frames
            )
            smooth = [response, energy, envelope(response), autocorrelation(response), *learned]
            smooth += [hair_cell(1e3 * response), self.resynthesis(wave, energy / energy.max())]
            features = pitch_features(response, torch.full_like(pitch_hz[:, 0], 130.0))
            return smooth, [pitch_hz, features, self.salience(periphery).one, self.gfcc(response)]


def without_values(model):
    """Give a model meta storage, which stands in for CUDA: to mix or to read it raises."""
    for module in model.modules():
        for store in (module._buffers, module._parameters):
            for name, value in store.items():
                if value is not None:
                    store[name] = torch.empty(value.shape, dtype=value.dtype, device="meta")
    return model


@torch.no_grad()
def test_the_onset_model_never_leaves_the_device_or_reads_a_value():
    model = OnsetModel(
        StopsSettings(
            bank=BankSettings(16), onsets=OnsetSettings(position="onsets", region="offset")
        )
    )
    with FakeTensorMode():
        lengths = torch.ones(1, dtype=torch.long, device="meta")
        estimate = without_values(model)(torch.empty(1, 400, device="meta"), lengths, None)
    assert estimate.sources["speech"].device.type == "meta"


@pytest.mark.parametrize("task", TASKS)
@torch.no_grad()
def test_a_bundled_model_never_leaves_the_device_or_reads_a_value(task):
    model = Separator.load(task, device="cpu").model
    with FakeTensorMode():
        lengths = torch.ones(2, dtype=torch.long, device="meta")
        estimate = without_values(model)(torch.empty(2, 400, device="meta"), lengths, None)
    assert {source.device.type for source in estimate.sources.values()} == {"meta"}


def test_resynthesis_is_built_on_its_banks_device():
    assert Resynthesis(GammatoneBank(8).to("meta")).responses.is_meta


def test_no_stage_leaves_the_device_or_reads_a_value():
    stages, wave = Stages(), talker(0, 0.1)[None]
    with FakeTensorMode():
        without_values(stages)
        smooth, decided = stages(torch.empty(wave.shape, device="meta"))
        points = torch.empty(2, 50, 3, device="meta")
        labels, ones = points[..., 0] > 0, torch.ones(2, device="meta")
        decided += [*CompactSolver(8, 0).fit(points, labels, ones, ones)[0]]
        decided.append(best_thresholds(points[..., 0], labels, "hit_fa"))
    assert {output.device.type for output in smooth + decided} == {"meta"}


@needs_gpu
def test_stages_agree_with_the_cpu(monkeypatch):
    stages, wave = Stages(), talker(0, 0.6)[None]
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)  # As many users do.
    expected, found = stages(wave), stages.cuda()(wave.cuda())
    for cpu, gpu in zip(expected[0], found[0], strict=True):
        assert (gpu.cpu() - cpu).norm() <= 1e-3 * cpu.norm()
    for cpu, gpu in zip(expected[1], found[1], strict=True):
        assert torch.isclose(gpu.cpu(), cpu, rtol=1e-2, atol=5e-2).float().mean() > 0.98


@needs_gpu
def test_compact_solver_agrees_with_the_cpu():
    units, settings = rings(2000), SvmSettings(C=[0.001, 1], gamma=0.5, folds=4)
    cpu, gpu = (
        fit_bank(units, settings, CompactSolver(64, 0), d).bank for d in (CPU, torch.device("cuda"))
    )
    torch.testing.assert_close(
        gpu(units.features.cuda()).cpu(), cpu(units.features), atol=2e-2, rtol=0
    )


@needs_gpu
@pytest.mark.parametrize("rate", [RATE, 22_050])
def test_separation_agrees_with_the_cpu(separator, speech, rate):
    on_gpu = Separator(copy.deepcopy(separator.model).cuda(), separator.card)
    expected, found = separator(speech, rate), on_gpu(speech, rate)
    assert found.sources["unvoiced"].is_cuda
    assert (found.masks["unvoiced"].cpu() != expected.masks["unvoiced"]).float().mean() < 5e-3


@needs_gpu
def test_stops_agree_with_the_cpu(stops_separator, noisy_speech):
    on_gpu = Separator(copy.deepcopy(stops_separator.model).cuda(), {})
    expected, found = stops_separator(noisy_speech, RATE), on_gpu(noisy_speech, RATE)
    torch.testing.assert_close(found.stop_times_s.cpu(), expected.stop_times_s, atol=1e-3, rtol=0)
    assert (found.masks["speech"].cpu() - expected.masks["speech"]).abs().mean() < 5e-3


@needs_gpu
@pytest.mark.parametrize("keys", [["recipe=paper"], ["network.train=true", "network.steps=3"]])
def test_stops_train_on_the_gpu(cochsep, labelled, keys):
    assert (
        cochsep("train", *labelled, *keys, "mixing.count=2", "device=cuda", "output=m").status == 0
    )


@needs_gpu
def test_training_and_evaluation_run_on_the_gpu(cochsep, corpus):
    keys = [f"corpus={corpus}", "device=cuda", "mixing.count=6"]
    network = ["network.train=true", "network.steps=60", "network.variants=1", "svm.folds=2"]
    assert cochsep("train", "output=model", *keys, *network).status == 0
    assert (
        cochsep("evaluate", "model=model", "output=scores", "allow_heard=true", *keys).status == 0
    )


@needs_gpu
@pytest.mark.parametrize(
    "keys", [["recipe=paper"], ["network.adaptation_steps=3", "network.bfloat16=true"]]
)
def test_talkers_train_on_the_gpu_and_agree_with_the_cpu(cochsep, corpus, speech, keys):
    shared = ["task=talkers", f"corpus={corpus}", "mixing.count=2", "device=cuda", "output=m"]
    assert cochsep("train", *shared, *keys).status == 0
    cpu, gpu = (Separator.load(model="m", device=d)(speech, RATE).masks for d in ("cpu", "cuda"))
    assert (gpu["talker1"].cpu() - cpu["talker1"]).abs().mean() < 5e-3
