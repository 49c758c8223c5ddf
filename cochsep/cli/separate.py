"""``cochsep separate``."""

from cochsep.cli.schemas.separate import SeparateJob
from cochsep.datasets.journal import TABLE
from cochsep.datasets.layout import Layout
from cochsep.datasets.run import Summary, separate_files
from cochsep.errors import AudioError
from cochsep.separator import Separator


def _describe(job: SeparateJob, summary: Summary) -> str:
    total = summary.separated + summary.already_done + summary.failed
    shard = f" of shard {job.shard}" if job.shards > 1 else ""
    text = f"Separated {summary.separated} of {total} files{shard} into {job.output}"
    if summary.separated:
        speed = summary.audio_s / summary.wall_s
        text += f" ({summary.audio_s:.0f} s of audio, {speed:.1f}x real time)"
    counts = {"already done": summary.already_done, "failed": summary.failed}
    text += "".join(f"; {count} {what}" for what, count in counts.items() if count)
    if summary.scaled:
        text += f"\n{summary.scaled} would have clipped, and were scaled by the gain in {TABLE}"
    return text


def run(job: SeparateJob) -> None:
    """Separate every input that has no result yet, and fail at the end if any could not be."""
    separator = Separator.load(job.task, job.model, job.device, chunk_s=job.chunk_s)
    summary = separate_files(
        separator,
        job.input,
        job.output,
        Layout(separator.source_names, job.layout, job.format),
        job.saved,
        channel=job.channel,
        shard=job.shard,
        shards=job.shards,
    )
    print(_describe(job, summary), flush=True)
    if summary.failed > 1:
        raise AudioError(
            f"{summary.failed} files failed; {job.output / TABLE} lists them. "
            f"The first: {summary.first_cause}"
        )
    if summary.failed:
        raise AudioError(summary.first_cause)
