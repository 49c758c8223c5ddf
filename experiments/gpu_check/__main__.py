"""Check cochsep on this machine's GPU, and write one report: python -m experiments.gpu_check.

It needs no data. It compares every stage, task and recipe with the CPU's results, goes on past any
failure, and then measures and profiles. The exit status is 0 only if everything ran and passed.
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

import torch

from cochsep.runtime.devices import describe_device, resolve_device
from cochsep.store.folder import Folder
from experiments.gpu_check.checks import Bench, Figure, all_checks
from experiments.gpu_check.material import write_material
from experiments.gpu_check.running import Outcome, run_all
from experiments.gpu_check.speed import all_speeds

_LIBRARIES = ("torch", "torchaudio", "triton", "numpy", "praat-parselmouth", "cuml-cu13")
_LOG_LINES = 70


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
    return "; ".join(f"{a.name}: {a.value:.4g}{b}" for a, b in zip(shown, limits, strict=True))


def report(outcomes: Sequence[Outcome], device: str) -> str:
    """Write Markdown: a row for each check, then the logs of failures and measurements."""
    counts = Counter(outcome.status for outcome in outcomes)
    lines = [f"# cochsep on {device}", "", ", ".join(f"{n} {s}" for s, n in counts.items()), ""]
    lines += ["An array's figure is the share of its values that differ from the CPU's by 1 %.", ""]
    lines += ["| Check | Result | s | Figures |", "| --- | --- | --- | --- |"]
    lines += [f"| {o.name} | {o.status} | {o.seconds:.0f} | {_figures(o)} |" for o in outcomes]
    for one in outcomes:
        if one.log and (one.status != "passed" or one.name.startswith(("machine", "speed"))):
            tail = one.log.splitlines()[-_LOG_LINES:]
            lines += ["", f"## {one.name}", "", *(f"    {line}" for line in tail)]
    return "\n".join(lines) + "\n"


def main() -> int:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it, with tiny measurements")
    parser.add_argument("--output", type=Path, default=Path("gpu_check"))
    parser.add_argument("--minutes", type=float, default=7.5, help="what is left then is skipped")
    parser.add_argument("--only", nargs="+", default=[""], help="how the checks' names start")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the checks end too.
    started, cores = time.monotonic(), torch.get_num_threads()
    torch.set_num_threads(1)  # A process that has used several cannot be forked to use them again.
    # The checks are forked from this process, so it must leave CUDA's driver alone.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for module in ("matplotlib.figure", "pystoi", "sklearn.svm"):  # Most checks would, each anew.
        with suppress(ImportError):
            import_module(module)
    cuml = args.device != "cpu" and find_spec("cuml") is not None
    checks, speeds = (
        {name: check for name, check in group.items() if name.startswith(tuple(args.only))}
        for group in (all_checks(thorough=True, cuml=cuml), all_speeds())
    )
    if not checks and not speeds:
        parser.error(f"no check's name starts with {' or '.join(args.only)}")
    folder, outcomes, at_once = Folder(args.output, "gpu_check"), [], min(6, max(1, cores // 2))
    phases = [
        ({"machine": machine}, 1, cores, 1.0),
        (checks, at_once, max(1, cores // at_once), 0.5 if speeds else 1.0),
        (speeds, 1, cores, 1.0),
    ]
    with tempfile.TemporaryDirectory(prefix="cochsep-") as scratch:
        os.environ["COCHSEP_CACHE"] = f"{scratch}/cache"
        write_material(depends_on := Path(scratch, "material"), 1.5)
        bench = Bench(args.device, depends_on, thorough=True)
        for jobs, side_by_side, threads, share in phases:
            until = started + 60 * args.minutes * share
            for outcome in run_all(jobs, bench, side_by_side, threads, until):
                outcomes.append(outcome)
                print(f"{outcome.name}: {outcome.status} in {outcome.seconds:.0f} s", flush=True)
                with folder.writing() as new:
                    (new / "report.md").write_text(report(outcomes, args.device), "utf-8")
            if outcomes[0].status != "passed":
                print(outcomes[0].log.strip().rpartition("\n")[2])
                break
    print(f"Wrote {args.output / 'report.md'}")
    return int(any(outcome.status != "passed" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
