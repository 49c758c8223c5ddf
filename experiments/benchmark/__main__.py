"""Time every stage, task and solver beside its peers: python experiments/benchmark SPEECH.

SPEECH holds train/ and test/, each a folder of speakers. The gammatone package (the benchmark
extra) and cuML are timed if they are installed.
"""

import argparse
import platform
from importlib.metadata import version
from pathlib import Path

import torch
from commands import paper_table, task_table, training_table
from host import as_a_command, host_table, long_file_table
from paper import features_table, paper_stage_table
from rich.console import Console
from scaling import cores_table, sizes_table
from stages import filterbank_table, memory_table, stage_table
from svms import svm_table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import plan_mixtures
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import resolve_device
from cochsep.settings import MixingSettings
from cochsep.tasks import TASKS

PARTS = ("tasks", "memory", "filterbank", "long-filterbank", "features", "stages", "paper")
PARTS += ("long-tasks", "paper-stages", "svm", "training", "host", "long-host", "cores", "sizes")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("speech", type=Path)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument(
    "--tasks", nargs="+", choices=TASKS, default=TASKS, help="for parts that take any"
)
parser.add_argument("--device", type=resolve_device, default="cpu")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--files", type=int, default=240, help="mixtures to separate")
parser.add_argument("--units", type=int, default=40_000, help="for the SVM")
parser.add_argument("--whole-grid", action="store_true", help="run all 46 of each exact SVM's fits")
parser.add_argument("--training-mixtures", type=int, default=12, help="the paper has 500")
args = parser.parse_args()

torch.set_num_threads(args.threads)
device, repeats = args.device, args.repeats
plans = plan_mixtures(read_corpus([args.speech / "test"]), MixingSettings(count=args.files), 0)
speech = torch.cat([plan.load().waveform for plan in plans[: 8 if device.type == "cpu" else 100]])
audio = speech.unfold(0, 3 * SAMPLE_RATE, 3 * SAMPLE_RATE)
tables = {
    "tasks": lambda: task_table(plans, args.tasks, device, repeats),
    "long-tasks": lambda: task_table(plans, args.tasks, device, repeats, joined=True),
    "memory": lambda: memory_table(audio, device, repeats),
    "filterbank": lambda: filterbank_table(audio[0], device, repeats),
    "long-filterbank": lambda: filterbank_table(speech[: 12 * SAMPLE_RATE], device, repeats),
    "features": lambda: features_table(audio[0, : 2 * SAMPLE_RATE], device, repeats),
    "stages": lambda: stage_table(audio, device, repeats),
    "paper": lambda: paper_table(plans, device),
    "paper-stages": lambda: paper_stage_table(audio, device, repeats),
    "svm": lambda: svm_table(
        read_corpus([args.speech / "train"]), args.units, device, repeats, args.whole_grid
    ),
    "training": lambda: training_table(args.speech / "train", args.training_mixtures, device),
    "host": lambda: as_a_command(host_table, plans),
    "long-host": lambda: as_a_command(long_file_table, plans, args.tasks, repeats),
    "cores": lambda: cores_table(plans, args.tasks, repeats),
    "sizes": lambda: sizes_table(args.speech, plans, device),
}
console = Console(width=110, highlight=False)
machine = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "scipy", "scikit-learn"))
console.print(f"{machine}, threads: {args.threads}, median of {repeats}; {libraries}")
with torch.no_grad(), true_float32(device):
    for part in args.parts:
        console.print(tables[part]())
