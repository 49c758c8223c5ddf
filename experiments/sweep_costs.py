"""Measure the peak memory of training at the paper's size, and what a warm cache saves.

For memory, 125 random numbers stand in for each unit's features: they are as wide as the widest
set, and cost almost nothing to compute. Everything else is `cochsep train recipe=paper`.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from cochsep.settings import SvmSettings
from cochsep.store.files import write_tensors
from cochsep.svm.bank import Machine
from cochsep.svm.checkpoints import Checkpoints
from cochsep.svm.exact import ExactSolver
from cochsep.svm.grid_search import BankFit, Units


def wide(periphery, pitch_hz):
    """Stand in for the pitch-based, GFCC and AMS features together."""
    return torch.rand(len(pitch_hz), len(periphery.bank.center_hz), pitch_hz.shape[1], 125)


def train(output: Path, *keys: str) -> float:
    """Run a training, and give its peak resident memory in GB."""
    command = [sys.executable, "-m", "cochsep", "train", f"output={output}", "device=cpu", *keys]
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    process = subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": paths}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_maxrss * 1024 / 1e9


def memory(scratch: Path, keys: list[str]) -> None:
    keys += ["recipe=paper", "features=none", "+features.custom.w._target_=sweep_costs.wide"]
    peak = train(scratch / "whole", *keys, "svm.C=2", "svm.gamma=0.003")
    units = json.loads((scratch / "whole/model.json").read_bytes())["data"]["training"]
    print(f"128 channels of {units['units_per_channel']:,} units, one C and gamma: {peak:.2f} GB")
    peak = train(scratch / "search", *keys, "shards=64", "shard=0")
    print(f"Two of those channels, with five folds over the whole grid: {peak:.2f} GB", flush=True)


def exact(scratch: Path, keys: list[str]) -> None:
    """Merge and write a bank of the size that LIBSVM gives: a fifth to a half of the units."""
    counts = iter(torch.linspace(13_000, 32_000, 128).long().tolist())

    class Sized(ExactSolver):
        def fit(self, points, labels, cost, gamma):
            count = next(counts)
            return [Machine(torch.ones(count, 125), torch.ones(count), cost[0], gamma[0])]

    units = Units(torch.ones(128, 2, 125), torch.ones(128, 2).bool(), torch.zeros(2, 2))
    fitting = BankFit(
        units, SvmSettings(C=1, gamma=1), Sized(None), torch.device("cpu"), Checkpoints(scratch)
    )
    fitting.fit()
    bank = fitting.merge().bank
    write_tensors(scratch / "svm.safetensors", bank.tensors())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"Merging and writing 13,000 to 32,000 vectors a channel: {peak:.2f} GB")


def warmth(scratch: Path, keys: list[str]) -> None:
    for recipe in ("paper", "default"):
        seconds = []
        for cost in (1, 4):
            output = scratch / f"{recipe}{cost}"
            train(
                output,
                *keys,
                f"recipe={recipe}",
                "mixing.count=20",
                f"svm.C={cost}",
                "svm.gamma=0.003",
            )
            seconds.append(json.loads((output / "run.json").read_bytes())["seconds"]["features"])
        cold, warm = seconds
        print(
            f"recipe={recipe}: {cold:.1f} s cold, {warm:.2f} s warm ({warm / cold:.1%})", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["memory", "exact", "warmth"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("keys", nargs="*", help="further keys for each training")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        keys = [f"corpus={arguments.corpus}", f"cache={scratch}/cache", *arguments.keys]
        {"memory": memory, "exact": exact, "warmth": warmth}[arguments.measure](Path(scratch), keys)


if __name__ == "__main__":
    main()
