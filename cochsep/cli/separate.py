"""``cochsep separate``."""

from cochsep.cli.schemas.separate import SeparateJob
from cochsep.errors import AudioError
from cochsep.separator import Separator
from cochsep.tasks.files import separate_files


def run(job: SeparateJob) -> None:
    """Separate every input, and fail at the end if any could not be read."""
    separator = Separator.load(job.task, job.model, job.device, chunk_s=job.chunk_s)
    rows = separate_files(separator, job.input, job.output, plot=job.plot)
    causes = [row["cause"] for row in rows if row["status"] == "error"]
    if len(causes) < len(rows):
        print(f"Separated {len(rows) - len(causes)} of {len(rows)} files into {job.output}")
    if len(causes) > 1:
        table = job.output / "results.jsonl"
        raise AudioError(f"{len(causes)} files failed; {table} lists them. The first: {causes[0]}")
    if causes:
        raise AudioError(causes[0])
