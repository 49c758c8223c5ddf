"""``cochsep report``."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from hydra.core.override_parser.overrides_parser import OverridesParser

from cochsep.batch.page import folder_page, is_separated
from cochsep.errors import ConfigError
from cochsep.pages.page import LongTable, page_html
from cochsep.scoring.figures import save_figure
from cochsep.scoring.tables import latex, print_tables
from cochsep.settings.checks import require
from cochsep.settings.verbs import ReportKeys
from cochsep.store.files import PAGE, SCORES, write_csv
from cochsep.store.folder import Folder
from cochsep.store.model_folder import CARD
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.comparison import compared
from cochsep.sweeps.jobs import UNFINISHED, read_jobs
from cochsep.sweeps.key_plots import draw_keys
from cochsep.sweeps.ranking import SweepJob, job_of_evaluation, job_of_model, rank
from cochsep.sweeps.views import draw_report, report_table
from cochsep.tasks import TASKS


def _result(folder: Path, name: str) -> SweepJob | None:
    """Read a job's evaluation, or else its model. No weights are read, and no code is run."""
    try:
        if "config" in (summary := read_record(folder / "scores.json")):
            job = job_of_evaluation(name, summary)
        elif (folder / CARD).exists():
            job = job_of_model(name, json.loads((folder / CARD).read_bytes()))
        else:
            return None
        if job.task in TASKS:
            return job
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return SweepJob(name, "failed", f"{folder}: its results are damaged.")


def _plain(keys: Mapping[str, str]) -> dict[str, str]:
    """Take the quotes off values, and show a model of a sweep by the keys that made it."""
    plain: dict[str, str] = {}
    for key, value in keys.items():
        if value[:1] in ("'", '"'):
            value = str(OverridesParser.create().parse_override(f"key={value}").value())
        plain[key] = value
    model = Path(plain.get("model", ""))
    for record in read_jobs(model.parent) if "model" in plain else []:
        if record["name"] == model.name:
            plain["model"] = str(model.parent)
            plain |= {f"model.{key}": value for key, value in _plain(record["keys"]).items()}
    return plain


def _find_jobs(root: Path) -> Iterator[SweepJob]:
    """Walk a tree for results, and for the records of jobs that have none."""
    jobs: dict[Path, SweepJob] = {}
    for place, folders, _ in os.walk(root):
        folder = Path(place)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for record in read_jobs(folder):
            home = folder / record["name"]
            whole = record["status"] == "finished" and record["shard"] is None
            if whole and not any((home / name).exists() for name in (CARD, "scores.json")):
                continue  # It is another verb's, or was deleted.
            job = jobs.setdefault(home, SweepJob(home.relative_to(root).as_posix(), "unfinished"))
            job.keys, finished = _plain(record["keys"]), home / RUN
            if not finished.exists() or finished.stat().st_mtime < record["at"]:
                job.cause = job.cause or record["cause"]
        if result := _result(folder, folder.relative_to(root).as_posix()):
            if folder in jobs:
                result.keys = jobs[folder].keys
                if cause := not result.cause and jobs[folder].cause:
                    result.cause = f"This result is an earlier run's. The latest failed: {cause}"
            jobs[folder] = result
    for job in jobs.values():
        if job.status == "unfinished":
            job.status, job.cause = ("failed", job.cause) if job.cause else (job.status, UNFINISHED)
        yield job


def _folder(output: Path, overwrite: bool) -> Folder:
    """Open the output. A report that has no ledger is known by its header."""
    folder = Folder(output, "report", overwrite=overwrite)
    with suppress(OSError):
        if (output / "report.csv").read_bytes().startswith(b"set,rank,"):
            folder.recognise("report.png", ["report.csv"])
    return folder


def run(keys: ReportKeys) -> None:
    """Rank the models or evaluations below a folder, or make a page for its separated files."""
    if not keys.input.is_dir():
        cause = "is not a folder" if keys.input.exists() else "does not exist"
        raise ConfigError(f"{keys.input}: {cause}.")
    output = keys.output or keys.input
    write = _of_separated if is_separated(keys.input) else _of_sweep
    names = write(keys, _folder(output, keys.overwrite))
    print(f"Wrote {', '.join(names)} to {output}")


def _of_separated(keys: ReportKeys, folder: Folder) -> list[str]:
    require(keys.by is None, "by", keys.by, "left out for separated files, which have no scores")
    with folder.writing() as new:
        (new / PAGE).write_bytes(folder_page(keys.input))
    return [PAGE]


def _of_sweep(keys: ReportKeys, folder: Folder) -> list[str]:
    if not (jobs := list(_find_jobs(keys.input))):
        raise ConfigError(
            f"{keys.input}: holds no job of `cochsep train` or `cochsep evaluate`, and no results "
            "of `cochsep separate`."
        )
    report = compared(rank(jobs, keys.by), jobs, keys.input)
    table, figures = report_table(report), {"report.png": draw_report(report)}
    figures |= {"report_keys.png": by_key} if (by_key := draw_keys(report)) else {}
    print_tables(f"Ranked by {report.by}", [table])
    pages = {job.name: keys.input / job.name / PAGE for job in jobs if "test" in job.scores}
    links = {
        n: quote(os.fsencode(os.path.relpath(p, folder.path)))
        for n, p in pages.items()
        if p.is_file()
    }
    page = page_html(
        str(keys.input), [table], (), LongTable("Jobs", report.rows, links), [*figures.values()]
    )
    # The folder of a single evaluation has a page of its own.
    name = "report.html" if (folder.path / SCORES).exists() else PAGE
    with folder.writing() as new:
        write_csv(new / "report.csv", report.rows)
        (new / "report.tex").write_text(latex([table]), "utf-8", "replace")
        for file, figure in figures.items():
            save_figure(figure, new / file)
        (new / name).write_bytes(page)
    return ["report.csv", "report.tex", *figures, name]
