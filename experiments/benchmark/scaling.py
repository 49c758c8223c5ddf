"""How the verbs scale with more cores, and with more input. Run it on an idle machine."""

import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import soundfile
import torch
from commands import run_command, run_python
from rich.table import Table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.mixing import MixturePlan
from cochsep.corpora.premixed import write_premixed
from cochsep.formats.audio import read_speech
from cochsep.store.folder import Folder

_API = """
import sys, soundfile, cochsep
stereo, rate = soundfile.read(sys.argv[1], dtype="float32")
cochsep.Separator.load("talkers", device=sys.argv[2])(stereo.mean(1), rate)
"""


def _wall_s(keys: Sequence[str], threads: int, shards: int) -> float:
    jobs = [[*keys, f"shard={shard}", f"shards={shards}"] for shard in range(shards)]
    started = time.perf_counter()
    with ThreadPoolExecutor(shards) as pool:
        list(pool.map(lambda job: run_command(*job, threads=threads), jobs))
    return time.perf_counter() - started


def cores_table(plans: Sequence[MixturePlan], tasks: Sequence[str], repeats: int) -> Table:
    """Time ``separate`` on the CPU by the clock on the wall."""
    ways = {"One thread, s": (1, 1), "Two threads": (2, 1), "Two shards": (1, 2)}
    table = Table("Task", *ways, title=f"Throughput against one thread's, {len(plans)} files")
    with tempfile.TemporaryDirectory() as scratch:
        write_premixed(Folder(Path(scratch), "mix"), plans)
        one_file = next(Path(scratch).glob("mix_clean/*"))
        start_s = _wall_s(["separate", f"input={one_file}", "device=cpu"], 1, 1)
        table.caption = f"In brackets, without the {start_s:.1f} s that one file takes"
        for task in tasks:
            keys = ["separate", f"input={scratch}/mix_clean", f"task={task}", "device=cpu"]
            runs = [[_wall_s(keys, *way) for way in ways.values()] for _ in range(repeats)]
            one, *others = map(median, zip(*runs, strict=True))
            gains = (f"{one / s:.2f} ({(one - start_s) / (s - start_s):.2f})" for s in others)
            table.add_row(task, f"{one:.1f}", *gains)
    return table


def _write_inputs(home: Path, plans: Sequence[MixturePlan]) -> None:
    """Write the mixtures, and all of them as one stereo file at 44.1 kHz."""
    write_premixed(Folder(home, "mix"), plans)
    joined = torch.cat([*map(read_speech, sorted(home.glob("mix_clean/*")))])
    wide = resample(joined / joined.abs().max() / 2, SAMPLE_RATE, 44_100)
    soundfile.write(home / "joined.flac", torch.stack([wide, 0.5 * wide], 1).numpy(), 44_100)


def sizes_table(speech: Path, plans: Sequence[MixturePlan], device: torch.device) -> Table:
    """Time verbs and the API on the least input, on a tenth of the mixtures and on all of them."""
    counts = 1, max(2, len(plans) // 10), len(plans)
    table = Table("Command", *(f"{n} mixtures" for n in counts), title="CPU s (peak MB)")
    verb, on, test = ("-m", "cochsep"), f"device={device}", f"corpus={speech / 'test'}"
    files, count = "input={home}/mix_clean", "mixing.count={count}"
    commands = {
        "separate": [*verb, "separate", files, on, "output={home}/separate"],
        "separate again, with all done": [*verb, "separate", files, on, "output={home}/separate"],
        "separate task=stops, one FLAC at 44.1 kHz": [
            *verb,
            "separate",
            "task=stops",
            "input={home}/joined.flac",
            on,
            "output={home}/joined",
        ],
        "Separator for talkers, on that file": ["-c", _API, "{home}/joined.flac", str(device)],
        "features=frame_gfcc": [
            *verb,
            "features",
            files,
            "features=frame_gfcc",
            on,
            "output={home}/features",
        ],
        "mix": [*verb, "mix", test, count, "output={home}/mix"],
        "evaluate": [*verb, "evaluate", test, count, "cache=null", on, "output={home}/scores"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        homes = {n: Path(scratch, str(n)) for n in counts}
        for n, home in homes.items():
            _write_inputs(home, plans[:n])
        for name, words in commands.items():
            runs = (run_python(*(w.format(home=homes[n], count=n) for w in words)) for n in counts)
            table.add_row(name, *map(_cell, runs))
    table.add_row("demo", _cell(run_command("demo", on)))
    table.add_row("--help", _cell(run_python(*verb, "separate", "--help")))
    return table


def _cell(run: tuple[float, float, float]) -> str:
    cpu_s, _, peak_mb = run
    return f"{cpu_s:.1f} ({peak_mb:.0f})"
