"""``cochsep report``."""

from contextlib import suppress
from pathlib import Path

from cochsep.batch.page import folder_page, is_separated
from cochsep.errors import ConfigError
from cochsep.scoring.figures import save_figure
from cochsep.scoring.tables import latex, print_tables
from cochsep.settings.checks import require
from cochsep.settings.verbs import ReportKeys
from cochsep.store.files import PAGE, SCORES, write_csv
from cochsep.store.folder import Folder
from cochsep.sweeps.comparison import compared
from cochsep.sweeps.finding import find_jobs
from cochsep.sweeps.key_plots import draw_keys
from cochsep.sweeps.page import sweep_page
from cochsep.sweeps.ranking import rank
from cochsep.sweeps.views import draw_report, report_table


def _folder(output: Path, overwrite: bool) -> Folder:
    """Open the output folder. A report without a ledger is recognised by its header."""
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
        (new / PAGE).write_bytes(folder_page(keys.input, folder.path))
    return [PAGE]


def _of_sweep(keys: ReportKeys, folder: Folder) -> list[str]:
    if not (jobs := find_jobs(keys.input)):
        raise ConfigError(
            f"{keys.input}: holds no job of `cochsep train` or `cochsep evaluate`, and no results "
            "of `cochsep separate`."
        )
    report = compared(rank(jobs, keys.by), jobs, keys.input)
    table, figures = report_table(report), {"report.png": draw_report(report)}
    figures |= {"report_keys.png": by_key} if (by_key := draw_keys(report)) else {}
    first = "highest" if report.higher_is_better else "lowest"
    print_tables(f"Ranked by {report.by}, {first} first", [table])
    page = sweep_page(report, jobs, keys.input, folder.path, figures)
    # The folder of a single evaluation has a page of its own.
    name = "report.html" if (folder.path / SCORES).exists() else PAGE
    with folder.writing() as new:
        write_csv(new / "report.csv", report.rows)
        (new / "report.tex").write_text(latex([table]), "utf-8", "replace")
        for file, figure in figures.items():
            save_figure(figure, new / file)
        (new / name).write_bytes(page)
    return ["report.csv", "report.tex", *figures, name]
