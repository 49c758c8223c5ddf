"""One run over a dataset, or over a shard of it: plan, read, separate and write."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cochsep.batch.exports import check_exports
from cochsep.batch.gathering import Recipe
from cochsep.batch.plan import Planner
from cochsep.batch.reading import has_same_channels
from cochsep.batch.resume_journal import Journal, Row
from cochsep.batch.space import Reading, require_space
from cochsep.batch.work import Step, Work
from cochsep.errors import CochsepError, ConfigError, OwnershipError
from cochsep.inference.runner import Runner
from cochsep.inputs.finding import find_inputs
from cochsep.outputs.layout import Layout
from cochsep.outputs.result import ANALYSIS_FORMAT_VERSION
from cochsep.runtime.progress import Meter

_LEAST_PUBLISHING_INTERVAL_S = 2.0
_PUBLISHING_SHARE = 0.003


@dataclass
class Summary:
    """What became of a shard's inputs."""

    already_done: int = 0
    separated: int = 0
    failed: int = 0
    scaled: int = 0
    """How many results were turned down to fit into 16 bits."""
    loud: int = 0
    """How many have float samples beyond full scale."""
    doubtful: int = 0
    """How many have a doubt about who talks."""
    first_channel: int = 0
    """How many had several audio channels, of which only the first was read."""
    edited: int = 0
    """How many files were left as the user had changed them."""
    passed_over: list[str] = field(default_factory=list)
    """A short description of each file or row that was skipped."""
    first_cause: str | None = None
    audio_s: float = 0.0
    wall_s: float = 0.0

    def count(self, rows: Iterable[Row]) -> None:
        """Add finished inputs."""
        for row in rows:
            if row["status"] == "ok":
                self.separated += 1
                self.scaled += row["gain"] < 1
                self.doubtful += bool(row.get("doubts"))
                self.edited += len(row.get("edited", ()))
                self.first_channel += "channel" in row
                self.loud += "peak" in row
                self.audio_s += row["duration_s"] - row["resumed_s"]
            else:
                self.failed += 1
                self.first_cause = self.first_cause or row["cause"]


def separate_files(
    runner: Runner,
    source: Path,
    output: Path,
    layout: Layout,
    save: Collection[str],
    *,
    channel: int | None = None,
    track: int | None = None,
    column: str | None = None,
    manifests: Collection[str] = (),
    shard: int = 0,
    shards: int = 1,
    overwrite: bool = False,
) -> Summary:
    """Separate those inputs of a shard that have no result in ``output`` yet.

    A bad input gets an error row, and the run goes on. An output that cannot be written ends it.
    """
    model = runner.model
    layout = replace(layout, optional=model.optional_names)
    items = layout.items_of(layout.items(save), layout.sources)  # What every result has.
    if "decisions" in items and not model.has_decisions:
        raise ConfigError("save=decisions needs a model with SVMs that decide its masks.")
    if "rttm" in items and not model.has_turns:
        raise ConfigError("save=rttm needs a model that follows voices, as task=talkers does.")
    check_exports(manifests, layout, items)
    settings = {
        "format_version": ANALYSIS_FORMAT_VERSION,
        **runner.identity,
        **model.choices,
        "chunk_s": runner.chunk_s,
        "channel": channel,
        "track": track,
        "layout": layout.layout,
        "format": layout.format,
    }
    # Listed first, so that any result that another job has written among them is in the journals.
    listing = find_inputs(source, column)
    try:
        journal = Journal(output, layout, settings, overwrite=overwrite, manifests=manifests)
        journal.protect_tables(items)
        is_mono = channel is not None or not model.hears_channels
        planner = Planner(
            source,
            journal,
            layout,
            lambda row, entry: is_mono or has_same_channels(row, entry, track),
        )
        plan = planner.plan(listing, items, shard, shards)
        recipe = Recipe(model, layout, settings, output)
        require_space(plan, Reading(channel, track), recipe)
        summary, started = (
            Summary(already_done=plan.done, passed_over=plan.passed_over),
            time.monotonic(),
        )
        doing = "Separating" if layout.sources else "Analysing"
        label = doing if shards == 1 else f"Shard {shard} of {shards}"
        try:
            work = Work(runner, layout, planner.source_name, shards > 1, channel, track)
            with work.steps(journal, plan.jobs) as steps:
                meter = Meter(label, len(plan.jobs), sum(job.weight for job in plan.jobs))
                _follow(steps, journal, meter, summary)
        except BaseException:
            with suppress(OSError, ConfigError):
                journal.close()
            raise
        summary.wall_s = time.monotonic() - started
        journal.close()
    except OSError as error:
        raise CochsepError(
            f"{error.filename or output}: cannot be written ({error.strerror}). Finished results "
            "are kept: mend this, and the same command will do the rest."
        ) from error
    return summary


def _follow(steps: Iterable[Step], journal: Journal, meter: Meter, summary: Summary) -> None:
    """Count and show what is done, and publish the tables from time to time."""
    due = time.monotonic() + _LEAST_PUBLISHING_INTERVAL_S
    with meter:
        for step in steps:
            summary.count(step.rows)
            meter.advance(step.audio_s, step.weight, step.files, summary.failed)
            if (now := time.monotonic()) >= due:
                with suppress(OwnershipError):  # The run goes on, and says so at its end.
                    journal.publish()
                pause_s = (time.monotonic() - now) / _PUBLISHING_SHARE
                due = now + max(_LEAST_PUBLISHING_INTERVAL_S, pause_s)
