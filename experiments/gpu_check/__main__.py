"""Check cochsep on this machine's GPU, and write one report: python -m experiments.gpu_check.

It needs no data. It times every bundled model (--only speed, three minutes), compares every stage,
task and recipe with the CPU's results, and times a training. It goes on past any failure, and
rewrites the report at each new figure. The exit status is 0 only if everything ran and passed.
"""

import argparse
import os
import platform
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from cochsep.runtime.devices import describe_device, resolve_device
from cochsep.store.folder import Folder
from experiments.gpu_check.checks import Bench, Figure, all_checks
from experiments.gpu_check.material import write_material
from experiments.gpu_check.running import Check, Outcome, run_all
from experiments.gpu_check.speed import all_speeds, first_calls, slow_timings

_LIBRARIES = ("torch", "torchaudio", "triton", "numpy", "praat-parselmouth", "cuml-cu13")
_LOG_LINES = 200
_WITH_LOGS = ("machine", "speed", "timing")
_SPEED_MINUTES = 2.8  # Which leaves time to start and to clear up, within three.


def machine(bench: Bench) -> Iterator[Figure]:
    """Say what runs the checks. A GPU that cannot be used fails here."""
    versions = {one.name: one.version for one in reversed(list(distributions()))}
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(", ".join(f"{name} {versions.get(name, 'missing')}" for name in _LIBRARIES))
    print(
        f"{describe_device(resolve_device(bench.device))}; torch is for CUDA {torch.version.cuda}"
    )
    yield Figure("threads", torch.get_num_threads(), None)


def _figures(outcome: Outcome) -> str:
    """Show every measurement and failure, or else the largest difference."""
    shown = [one for one in outcome.figures if one.limit is None or not one.passes]
    if compared := [one for one in outcome.figures if one not in shown]:
        shown.insert(0, max(compared, key=lambda one: one.value))
    limits = ("" if one.limit is None else f" (limit {one.limit:g})" for one in shown)
    return "; ".join(f"{a.name}: {a.value:.5g}{b}" for a, b in zip(shown, limits, strict=True))


def report(outcomes: Sequence[Outcome], device: str) -> str:
    """Write Markdown: a row for each check, then the logs of failures and measurements."""
    counts = Counter(outcome.status for outcome in outcomes)
    lines = [f"# cochsep on {device}", "", ", ".join(f"{n} {s}" for s, n in counts.items()), ""]
    lines += ["An array's figure is the share of its values that differ from the CPU's by 1 %.", ""]
    lines += ["| Check | Result | s | Figures |", "| --- | --- | --- | --- |"]
    lines += [f"| {o.name} | {o.status} | {o.seconds:.0f} | {_figures(o)} |" for o in outcomes]
    for one in outcomes:
        if one.log and (one.status != "passed" or one.name.startswith(_WITH_LOGS)):
            tail = one.log.splitlines()[-_LOG_LINES:]
            lines += ["", f"## {one.name}", "", *(f"    {line}" for line in tail)]
    return "\n".join(lines) + "\n"


class _Phase(NamedTuple):
    """Jobs, how many of them run side by side, and their share of the time that is left."""

    jobs: dict[str, Check]
    at_once: int
    share: float


def _phases(device: str, only: Sequence[str], cores: int) -> list[_Phase]:
    """Put the timing first, since it is what only a GPU can tell."""
    cuml = device != "cpu" and find_spec("cuml") is not None
    groups = first_calls(), all_speeds(), all_checks(thorough=True, cuml=cuml), slow_timings()
    warming, speeds, checks, slow = (
        {name: job for name, job in group.items() if name.startswith(tuple(only))}
        for group in groups
    )
    of_speed = 1 / 3 if checks or slow else 1.0
    phases = [
        _Phase(warming, max(1, cores // 2), 0.3 * of_speed),
        _Phase(speeds, 1, of_speed),
        _Phase(checks, min(6, max(1, cores // 2)), 0.65 if slow else 1.0),
        _Phase(slow, 1, 1.0),
    ]
    return [phase for phase in phases if phase.jobs]


def main() -> int:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it, with tiny measurements")
    parser.add_argument("--output", type=Path, default=Path("gpu_check"))
    parser.add_argument("--minutes", type=float, help="what is left then is skipped")
    parser.add_argument("--only", nargs="+", default=[""], help="how the checks' names start")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the checks end too.
    only_speed = all(start.startswith("speed") for start in args.only)
    usual_minutes = 60 if args.device == "cpu" else _SPEED_MINUTES if only_speed else 9.5
    end, cores = time.monotonic() + 60 * (args.minutes or usual_minutes), torch.get_num_threads()
    torch.set_num_threads(1)  # A process that has used several cannot be forked to use them again.
    # The checks are forked from this process, so it must leave CUDA's driver alone.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # Most checks would import these, each anew.
    for module in (
        "triton",
        *(() if only_speed else ("matplotlib.figure", "pystoi", "sklearn.svm")),
    ):
        with suppress(ImportError):
            import_module(module)
    if not (phases := _phases(args.device, args.only, cores)):
        parser.error(f"no check's name starts with {' or '.join(args.only)}")
    folder, outcomes = Folder(args.output, "gpu_check"), {}
    with tempfile.TemporaryDirectory(prefix="cochsep-") as scratch:
        os.environ["COCHSEP_CACHE"] = f"{scratch}/cache"
        write_material(depends_on := Path(scratch, "material"), 1.5)
        bench = Bench(args.device, depends_on, thorough=True)
        for jobs, at_once, share in [_Phase({"machine": machine}, 1, 1.0), *phases]:
            until = end - (1 - share) * (end - time.monotonic())
            for outcome in run_all(jobs, bench, at_once, max(1, cores // at_once), until):
                outcomes[outcome.name] = outcome
                with folder.writing() as new:
                    text = report(list(outcomes.values()), args.device)
                    (new / "report.md").write_text(text, "utf-8")
                if outcome.status != "running":
                    told = f"{outcome.name}: {outcome.status} in {outcome.seconds:.0f} s."
                    print(told, _figures(outcome), flush=True)
            if outcomes["machine"].status != "passed":
                print(outcomes["machine"].log.strip().rpartition("\n")[2])
                break
    print(f"Wrote {args.output / 'report.md'}")
    return int(any(outcome.status != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
