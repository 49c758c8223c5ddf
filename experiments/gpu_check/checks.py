"""Every stage, verb, task and recipe on a device, against the CPU's results.

Each check runs in an empty folder, and yields its figures. The tests run them on an emulated GPU.
"""

import json
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock, patch

import numpy as np
import torch
from torch import Tensor

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.cli.main import main
from cochsep.formats.audio import read_audio, read_speech
from cochsep.runtime.compute import Compiled
from cochsep.settings.features import EXTRACTED
from cochsep.store.model_folder import PRETRAINED
from cochsep.tasks import TASKS, Task
from experiments.gpu_check.kernel_cases import kernel_errors
from experiments.gpu_check.stages import Stages

# Rounding tips a few hard decisions, and each of those moves the values around it.
_MOST_APART = 0.02
_SVMS = "svm.C=1 svm.gamma=0.02 development_share=0.3 mixing.count=4"
_NETWORK = "bank.channels=16 network.train=true network.steps=2 network.batch_size=2"
_PAPER = f"corpus={{}}/speech recipe=paper bank.channels=4 {_SVMS}"
_STOPS = "task=stops corpus={0}/labelled noise={0}/noise"
_SPEECH = "task=speech corpus={0}/speech noise={0}/noise"
_REFINER = "refiner.enabled=true refiner.train=true refiner.steps=2 refiner.batch_size=1"
_TALKERS = "task=talkers corpus={}/speech mixing.count=1"
_TRAININGS = {
    "unvoiced default": f"corpus={{}}/speech {_NETWORK} {_SVMS} "
    "training_pitch=reference svm.solver=compact svm.vectors=16 svm.C=[1,4] svm.folds=2 "
    "mixing.count=8",
    "unvoiced paper": f"{_PAPER} svm.solver=compact svm.vectors=16",
    "unvoiced libsvm": f"{_PAPER} svm.solver=libsvm pitch=correlogram features=pitch",
    "stops default": f"{_STOPS} {_NETWORK} {_REFINER} mixing.count=1 mixing.snr_db=30",
    "stops paper": f"{_STOPS} recipe=paper bank.channels=50 onsets.min_channels=4",
    "speech default": f"{_SPEECH} network.steps=2 network.batch_size=1 mixing.count=1",
    "talkers default": f"{_TALKERS} network.adaptation_steps=2 network.batch_size=2",
    "talkers end to end": f"{_TALKERS} end_to_end=true network.train=true refiner.train=true "
    "network.steps=2 network.batch_size=2",
    "talkers paper": f"{_TALKERS} recipe=paper",
}
_EVALUATED_ON = {"stops": f"{_STOPS} mixing.snr_db=10", "speech": f"{_SPEECH} mixing.snr_db=10"}
_STUDY = (
    f"study corpus={{}}/split bank.channels=4 {_SVMS} mixing.pairs=2 tandem.steps=10 test.pairs=1 "
    "test.count=2 tandem.coherence=-1 tandem.min_channels=2 tandem.passes=1 rivals=[[ams]] "
    "exact_channels=1 pitch=correlogram svm.vectors=16 cache=null"
)


class Figure(NamedTuple):
    """A difference from what was expected, and the most that passes, if there is a limit."""

    name: str
    value: float
    limit: float | None

    @property
    def passes(self) -> bool:
        """Whether it is within its limit, which NaN is not."""
        return self.limit is None or self.value <= self.limit


class Bench(NamedTuple):
    """Where checks run. Unless ``thorough``, they leave out what only real hardware can tell."""

    device: str
    depends_on: Path
    thorough: bool

    def run(self, command: str, device: str, output: str) -> Path:
        """Run the command line in this process. ``{}`` stands for the material's folder."""
        words = [word.format(self.depends_on) for word in command.split()]
        keys = dict(word.split("=", 1) for word in words[1:]) | {"device": device, "output": output}
        with patch.object(sys, "argv", ["cochsep", words[0], *map("=".join, keys.items())]):
            if main():
                raise RuntimeError(f"cochsep {command} failed on {device}.")
        return Path(output)

    def on_both(self, command: str) -> tuple[Path, Path]:
        """Give the device's output folder, and the CPU's."""
        return self.run(command, self.device, "found"), self.run(command, "cpu", "expected")

    @property
    def speech(self) -> Tensor:
        """A mixture of two talkers."""
        return read_speech(self.depends_on / f"files/{SAMPLE_RATE}.wav")


def bundled_models() -> list[tuple[str, str]]:
    """Give the task and recipe of every model that comes with cochsep."""
    cards = (json.loads(card.read_bytes()) for card in PRETRAINED.glob("*/model.json"))
    return sorted((card["settings"]["task"], card["settings"]["recipe"]) for card in cards)


def apart(found: Tensor, expected: Tensor) -> float:
    """Give the share of values that are off by over 1 % of their own size plus the typical one."""
    if found.shape != expected.shape:
        return math.inf
    found, expected = found.cpu().double(), expected.double()
    typical = float(expected.square().nanmean().sqrt().nan_to_num())
    wrong = ~found.isclose(expected, 0.01, 0.01 * typical, equal_nan=True)
    return float(wrong.sum() / max(1, wrong.numel()))


def _arrays(folder: Path) -> dict[str, Tensor]:
    """Read a folder's audio and arrays, and join those of a kind."""
    parts: dict[str, list[Tensor]] = {}
    for path in sorted(folder.rglob("*.wav")):
        parts.setdefault(path.name, []).append(read_audio(path)[0])
    for path in sorted(folder.rglob("*.npz")):
        with np.load(path) as arrays:
            for name in (name for name in arrays if arrays[name].ndim):
                parts.setdefault(name, []).append(torch.from_numpy(arrays[name].flatten()))
    return {name: torch.cat(values) for name, values in parts.items()}


def stages(bench: Bench) -> Iterator[Figure]:
    """Each stage alone, although the caller has asked for TF32."""
    wave = bench.speech[None, :9600]
    expected = Stages()(wave)
    torch.set_float32_matmul_precision("high" if bench.thorough else "highest")
    for name, found in Stages().to(bench.device)(wave.to(bench.device)).items():
        yield Figure(name, apart(found, expected[name]), _MOST_APART)


def kernel_warnings() -> AbstractContextManager[Mock]:
    """Print and count the warnings of kernels that give way to their plain forms."""
    log = logging.getLogger("cochsep.runtime.compute")
    return patch.object(log, "warning", side_effect=lambda text, *values: print(text % values))


def triton_kernels(bench: Bench) -> Iterator[Figure]:
    """Each of Triton's kernels alone, with no plain form to fall back on."""
    if bench.device != "cpu":
        yield from (Figure(name, error, 1) for name, error in kernel_errors(bench.device))


def kernels(bench: Bench) -> Iterator[Figure]:
    """The stages again, compiled. A kernel that gives way to the plain form counts as failed."""
    wave = bench.speech[None]
    with patch.object(Compiled, "wanted", lambda *_: False):
        expected = Stages()(wave)
    stages, given = Stages().to(bench.device), wave.to(bench.device)
    with patch.object(Compiled, "wanted", lambda *_: True), kernel_warnings() as warning:
        found = stages(given)
    yield Figure("kernels that gave way", warning.call_count, 0)
    for name in ("hair cell", "GFCC", "pitch features", "network", "tracker"):
        yield Figure(name, apart(found[name], expected[name]), _MOST_APART)


def files(command: str, bench: Bench) -> Iterator[Figure]:
    """A verb that writes arrays for each of several recordings, at three rates."""
    found, expected = map(_arrays, bench.on_both(f"{command} input={{}}/files"))
    for name in expected:
        yield Figure(name, apart(found[name], expected[name]), _MOST_APART)


def _score(folder: Path, file: str, task: str) -> float:
    record = json.loads((folder / file).read_bytes())
    score = (record.get("scores") or record).get(Task(task).settings.RANKING.score)
    return 0.0 if score is None else score


def scores(command: str, task: str, bench: Bench) -> Iterator[Figure]:
    """A verb that scores a bundled model, in percentage points or dB."""
    found, expected = (_score(out, "scores.json", task) for out in bench.on_both(command))
    yield Figure(Task(task).settings.RANKING.score, abs(found - expected), 0.5)


def in_memory(bench: Bench, model: Path | None = None, task: str | None = None) -> Iterator[Figure]:
    """A model from Python, on a batch of two lengths."""
    batch, lengths = bench.speech.expand(2, -1), [len(bench.speech), 4000]
    found, expected = (
        Separator.load(task, model, device)(batch, SAMPLE_RATE, lengths=lengths)
        for device in (bench.device, "cpu")
    )
    for name, mask in expected.masks.items():
        yield Figure(f"mask_{name}", apart(found.masks[name], mask), _MOST_APART)


def training(keys: str, task: str, bench: Bench) -> Iterator[Figure]:
    """A tiny training. Its model must work alike on both devices, and come out again the same."""
    command = f"train {keys} cache=null"
    model = bench.run(command, bench.device, "model")
    yield from in_memory(bench, model)
    if bench.thorough:
        again = bench.run(command, bench.device, "again")
        ids = {json.loads((one / "model.json").read_bytes())["id"] for one in (model, again)}
        yield Figure("other models from the same seed", len(ids) - 1, 0)
        on_cpu = bench.run(command.replace("=cuml", "=libsvm"), "cpu", "expected")
        gap = _score(model, "model.json", task) - _score(on_cpu, "model.json", task)
        yield Figure("development score, less the CPU's", gap, None)  # So few mixtures are noisy.


def study(bench: Bench) -> Iterator[Figure]:
    """The 2012 study, with the tandem algorithm."""
    record = json.loads((bench.run(_STUDY, bench.device, "study") / "study.json").read_bytes())
    yield Figure("unfinished", not record["finished"], 0)


def all_checks(
    *, thorough: bool, cuml: bool = False
) -> dict[str, Callable[[Bench], Iterator[Figure]]]:
    """Name every check, the slowest first."""
    trainings = dict(_TRAININGS)
    if thorough:
        trainings["talkers bfloat16"] = f"{trainings['talkers default']} network.bfloat16=true"
    if cuml:
        trainings["unvoiced cuml"] = trainings["unvoiced libsvm"].replace("libsvm", "cuml")
    checks = {"kernels": kernels, "kernels alone": triton_kernels} if thorough else {}
    checks |= {"study": study, "stages": stages}
    checks |= {f"train {n}": partial(training, k, n.split()[0]) for n, k in trainings.items()}
    bank = "" if thorough else "bank.channels=8"
    checks["features"] = partial(files, f"features features=[{','.join(EXTRACTED)}] {bank}")
    for task, recipe in bundled_models():
        checks[f"separate {task} {recipe}"] = partial(
            files, f"separate task={task} recipe={recipe}"
        )
    for task in TASKS:
        data = _EVALUATED_ON.get(task, f"task={task} corpus={{}}/speech")
        command = f"evaluate {data} mixing.count=2 allow_heard=true cache=null"
        checks[f"evaluate {task}"] = partial(scores, command, task)
        checks[f"python {task}"] = partial(in_memory, task=task)
        if thorough or task == "unvoiced":
            checks[f"demo {task}"] = partial(scores, f"demo task={task}", task)
    return checks
