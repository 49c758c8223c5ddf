"""How the verbs scale with more cores, and with more input. Run it on an idle machine."""

import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import torch
from commands import run_command
from rich.table import Table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.mixing import MixturePlan
from cochsep.corpora.premixed import write_premixed
from cochsep.formats.audio import read_speech, write_audio
from cochsep.store.folder import Folder
from cochsep.tasks import TASKS


def _wall_s(keys: Sequence[str], threads: int, shards: int) -> float:
    jobs = [[*keys, f"shard={shard}", f"shards={shards}"] for shard in range(shards)]
    started = time.perf_counter()
    with ThreadPoolExecutor(shards) as pool:
        list(pool.map(lambda job: run_command(*job, threads=threads), jobs))
    return time.perf_counter() - started


def cores_table(plans: Sequence[MixturePlan], repeats: int) -> Table:
    """Time ``separate`` on the CPU by the clock on the wall, start-up included."""
    ways = {"One thread, s": (1, 1), "Two threads": (2, 1), "Two shards": (1, 2)}
    table = Table("Task", *ways, title=f"Throughput against one thread's, {len(plans)} files")
    with tempfile.TemporaryDirectory() as scratch:
        write_premixed(Folder(Path(scratch), "mix"), plans)
        for task in TASKS:
            keys = ["separate", f"input={scratch}/mix_clean", f"task={task}", "device=cpu"]
            runs = [[_wall_s(keys, *way) for way in ways.values()] for _ in range(repeats)]
            one, *others = map(median, zip(*runs, strict=True))
            table.add_row(task, f"{one:.1f}", *(f"{one / other:.2f}" for other in others))
    return table


def sizes_table(speech: Path, plans: Sequence[MixturePlan], device: torch.device) -> Table:
    """Time verbs on the least input, on a tenth of the mixtures and on all of them."""
    counts = 1, max(2, len(plans) // 10), len(plans)
    table = Table("Command", *(f"{n} mixtures" for n in counts), title="CPU s (peak MB)")
    with tempfile.TemporaryDirectory() as scratch:
        for count in counts:
            write_premixed(Folder(home := Path(scratch, str(count)), "mix"), plans[:count])
            joined = torch.cat([*map(read_speech, sorted(home.glob("mix_clean/*")))])
            write_audio(home / "joined.wav", joined, SAMPLE_RATE)
        on, test = f"device={device}", f"corpus={speech / 'test'}"
        commands = {
            "separate": ["separate", "input={0}/{1}/mix_clean", on],
            "separate, joined into one file": ["separate", "input={0}/{1}/joined.wav", on],
            "features": ["features", "input={0}/{1}/mix_clean", "features=frame_gfcc", on],
            "mix": ["mix", test, "mixing.count={1}"],
            "evaluate": ["evaluate", test, "mixing.count={1}", "cache=null", on],
        }
        for name, words in commands.items():
            runs = (run_command(*(word.format(scratch, n) for word in words)) for n in counts)
            table.add_row(name, *(f"{cpu_s:.1f} ({peak_mb:.0f})" for cpu_s, _, peak_mb in runs))
    return table
