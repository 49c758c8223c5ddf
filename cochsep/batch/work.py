"""Read, separate and write a shard's jobs: in this process, or in several workers."""

import time
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.batch.gathering import Recipe
from cochsep.batch.plan import BYTES_PER_S, FileJob
from cochsep.batch.reading import FileRecording, read_chunks
from cochsep.batch.resume_journal import Journal, Row
from cochsep.batch.writing import Writer
from cochsep.inference.chunks import Chunk, batch_samples
from cochsep.inference.model import Model
from cochsep.inference.runner import Runner
from cochsep.inference.separation import Separation
from cochsep.inference.streaming import Failure, ResultPiece, Stream
from cochsep.outputs.layout import Layout
from cochsep.runtime.gpu_server import GpuServer
from cochsep.runtime.prefetch import model_count
from cochsep.runtime.threads import ahead

_STEP_S = 0.2
_LEAST_BATCHES = 4  # For each process that runs a model of its own.
_MOST_IMBALANCE = 1.2
_COUNTED = (
    "status",
    "cause",
    "gain",
    "edited",
    "peak",
    "channel",
    "duration_s",
    "resumed_s",
    "doubts",
)


@dataclass
class Step:
    """What was done since the step before."""

    rows: list[Row] = field(default_factory=list)
    """The fields that a summary needs, for each input that was written or has failed."""
    audio_s: float = 0.0
    weight: float = 0.0
    files: int = 0

    def add(self, outcome: ResultPiece | Failure, recording: FileRecording) -> None:
        """Count an outcome's seconds of audio, and the share of its job that it completes."""
        if isinstance(outcome, Failure):
            seconds, share, ended = 0.0, 1.0, True
        else:
            seconds = outcome.result.samples / recording.sample_rate
            expected_s, ended = recording.expected_s, outcome.final
            share = min(1.0, seconds / expected_s) if expected_s else ended
        self.audio_s += seconds
        self.weight += share * recording.job.weight
        self.files += ended

    def note(self, rows: Iterator[Row]) -> None:
        """Add finished inputs."""
        self.rows += [{key: row[key] for key in _COUNTED if key in row} for row in rows]


@dataclass(frozen=True)
class Work:
    """How to treat every job of a run. See ``Writer`` for ``source`` and ``shared``."""

    runner: Runner
    layout: Layout
    source: str
    shared: bool
    channel: int | None
    track: int | None

    @contextmanager
    def steps(self, journal: Journal, jobs: Sequence[FileJob]) -> Iterator[Iterator[Step]]:
        """Give an iterator of progress reports. The work is done as it is iterated."""
        model, server = self.runner.model, GpuServer(self.runner.device)
        batch_weight = batch_samples(server.device, model.heavy) / SAMPLE_RATE * BYTES_PER_S
        batches = _weight(jobs) / batch_weight
        if server.size:
            items = {item for job in jobs for item in job.items}
            model = model.for_workers(
                server, partial(_needed, items - set(self.layout.all_sources))
            )
            # Less than a batch is not worth a worker.
            shares = _shares(jobs, min(server.size, 1 + int(batches)))
        elif shares := _shares_for_the_cpu(model, jobs, batches):
            server = GpuServer(server.device, len(shares))
        else:
            with closing(self._do(model, journal, jobs)) as steps:
                yield steps
            return

        def work(share: Sequence[FileJob]) -> Iterator[Step]:
            yield from self._do(model, own := journal.branch(), share)
            own.end()

        with server.at_work(work, shares) as made:
            yield made

    def _do(
        self, model: Model, journal: Journal, jobs: Sequence[FileJob]
    ) -> Generator[Step, None, None]:
        stream, step, due = Stream(model), Step(), time.monotonic() + _STEP_S
        average = not model.hears_channels
        chunks = read_chunks(jobs, self.channel, self.runner.chunking, self.track, average)
        recipe = Recipe(model, self.layout, journal.settings, journal.output)
        with Writer(recipe, journal, self.source, self.shared) as writer:
            pools = ahead(stream.pools(_still_to_do(chunks, stream, writer)))
            for outcome in stream.separate_all(pools):
                recording = outcome.recording
                assert isinstance(recording, FileRecording)
                if isinstance(outcome, Failure):
                    writer.fail(recording, outcome.error)
                else:
                    writer.add(recording, outcome)
                step.add(outcome, recording)
                step.note(writer.rows())
                if time.monotonic() >= due:
                    yield step
                    step, due = Step(), time.monotonic() + _STEP_S
            step.note(writer.rows(wait=True))
        yield step


def _still_to_do(
    chunks: Iterable[Chunk | Failure], stream: Stream, writer: Writer
) -> Iterator[Chunk | Failure]:
    """Skip the chunks that a killed run had already finished."""
    first = 0
    for chunk in chunks:
        if isinstance(chunk, Chunk) and chunk.first == 0:
            assert isinstance(chunk.recording, FileRecording)
            first = seam.frame if (seam := writer.start(chunk.recording)) else 0
            if seam:
                stream.resume(chunk.recording, seam)
        if isinstance(chunk, Failure) or chunk.first >= first:
            yield chunk


def _needed(beside_audio: Collection[str], result: Separation) -> Separation:
    """Drop the masks and decisions that no output file needs, so that they stay on the GPU."""
    masks = result.masks if beside_audio else {name: m[:, :0] for name, m in result.masks.items()}
    decisions = result.decisions if "decisions" in beside_audio else {}
    return replace(result, masks=masks, decisions=decisions)


def _weight(jobs: Sequence[FileJob]) -> float:
    return sum(job.weight for job in jobs)


def _shares_for_the_cpu(
    model: Model, jobs: Sequence[FileJob], batches: float
) -> list[list[FileJob]]:
    """Divide the jobs among one process per thread, or give no shares if that would not pay."""
    count = model_count()
    if model.device.type != "cpu" or model.heavy or not 1 < count <= batches / _LEAST_BATCHES:
        return []
    shares = _shares(jobs, count)
    return shares if max(map(_weight, shares)) < _MOST_IMBALANCE * _weight(jobs) / count else []


def _shares(jobs: Sequence[FileJob], count: int) -> list[list[FileJob]]:
    """Divide the jobs evenly by weight. A file's segments stay together, to be decoded once."""
    shares: list[list[FileJob]] = [[] for _ in range(count)]
    weights = [0.0] * count
    for _, group in groupby(jobs, lambda job: job.entry.path):
        lightest, own = weights.index(min(weights)), list(group)
        shares[lightest] += own
        weights[lightest] += _weight(own)
    return [share for share in shares if share]
