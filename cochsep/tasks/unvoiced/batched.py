"""Go through a store's mixtures: on a GPU, in batches, with the host's part done by workers."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_count
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import MixturePlan
from cochsep.features.feature_set import Feature, Frontend
from cochsep.features.pitch_based import single_pitch_hz
from cochsep.inference.chunks import batch_samples, in_groups, pad_together, usual_samples
from cochsep.runtime.gpu_server import GpuServer
from cochsep.runtime.progress import progress
from cochsep.store.digests import digest
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.cached import SOURCE_PITCH, CachedMixture, FeatureStore, PitchSource

Made = TypeVar("Made")

_GROUP = 32  # Enough to fill a batch of each of a few lengths.


class _Analysis(NamedTuple):
    pitch_hz: Tensor
    audible: Tensor
    values: list[Tensor]


def _analyse(analyser: Analyser, audio: Tensor, lengths: Tensor, pitch: Tensor | None) -> _Analysis:
    periphery = Periphery(analyser.bank, audio, lengths)
    frontend = Frontend(periphery)
    pitch = analyser.track(frontend) * periphery.valid_frames[:, None] if pitch is None else pitch
    single_hz = single_pitch_hz(pitch)
    values = [feature(frontend, single_hz) for feature in analyser.each_feature()]
    return _Analysis(pitch, periphery.audible_frames, values)


class _MissingError(Exception):
    """The cache lacks something that only the device can compute."""


class _OneOfBatch(CachedMixture):
    """A worker's mixture, which takes its pitch and features from a batch's analysis."""

    analysis: _Analysis | None = None

    def _tracked(self, source: PitchSource) -> tuple[Tensor, Tensor]:
        if source.key == SOURCE_PITCH:
            return super()._tracked(source)
        if self.analysis is None:
            raise _MissingError
        return self.analysis.pitch_hz, self.analysis.audible

    def _described(self, feature: Feature, pitch_hz: Tensor) -> Tensor:
        if self.analysis is None:
            raise _MissingError
        return self.analysis.values[[one for one, _ in self.store.features].index(feature)]


class _Batcher:
    """Analyses mixtures in batches whose shape depends only on their own length.

    A mixture's values are then the same whichever others the cache already holds.
    """

    def __init__(self, store: FeatureStore, source: PitchSource, server: GpuServer) -> None:
        self._source, self._analyse = source, server.remote(partial(_analyse, store.analyser))
        # These batches are always filled out with silence, so they are smaller than `separate`'s.
        self._limit = min(batch_samples(store.device, heavy=True), 32 * SAMPLE_RATE)

    def prepare(self, mixtures: Sequence[_OneOfBatch]) -> Iterator[_OneOfBatch]:
        """Yield each mixture once the cache holds its pitch and features."""
        alike = defaultdict[tuple[int, bool], list[_OneOfBatch]](list)
        for mixture in mixtures:
            try:
                mixture.prepare(self._source)
            except _MissingError:
                has_pitch = self._source.key in mixture.known.tracks
                alike[usual_samples(len(mixture.audio.waveform)), has_pitch].append(mixture)
            else:
                yield mixture
        for (samples, has_pitch), waiting in alike.items():
            while waiting:
                rows = max(1, self._limit // samples)
                try:
                    self._fill(waiting[:rows], rows, samples, has_pitch)
                except torch.OutOfMemoryError:
                    if rows == 1:
                        raise
                    self._limit = rows // 2 * samples
                else:
                    yield from waiting[:rows]
                    del waiting[:rows]

    def _fill(self, batch: Sequence[_OneOfBatch], rows: int, samples: int, has_pitch: bool) -> None:
        audio = [mixture.audio.waveform for mixture in batch]
        lengths = torch.tensor([*map(len, audio), *[samples] * (rows - len(batch))])
        tracks = [mixture.pitch(self._source).pitch_hz for mixture in batch if has_pitch]
        given = pad_together(tracks, rows, frame_count(samples)) if has_pitch else None
        pitch_hz, audible, values = self._analyse(
            pad_together(audio, rows, samples), lengths, given
        )
        for row, mixture in enumerate(batch):
            own = slice(frame_count(len(audio[row])))
            features = [part[row, :, own] for part in values]
            mixture.analysis = _Analysis(pitch_hz[row, :, own], audible[row, own], features)
            mixture.prepare(self._source)


def over_mixtures(
    store: FeatureStore,
    plans: Sequence[MixturePlan],
    source: PitchSource,
    description: str,
    set_up: Callable[[GpuServer | None], Callable[[CachedMixture], Made]],
) -> list[Made]:
    """Give what a function makes of each mixture, with the features for ``source`` at hand.

    ``set_up`` gives that function. If it is given a server, the function will run in workers, and
    may use the device only through the server's ``remote`` functions.
    """
    server = GpuServer(store.device)
    if not server.size or source.key not in (SOURCE_PITCH, store.analyser.tracker_key()):
        function = set_up(None)
        made = {index: function(mixture) for index, mixture in store.each(plans, description)}
        return [made[index] for index in range(len(plans))]

    function, batcher, cache = set_up(server), _Batcher(store, source, server), store.cache
    on_host = copy.copy(store)
    on_host.analyser, on_host.device = copy.deepcopy(store.analyser).cpu(), torch.device("cpu")

    def work(group: Sequence[int]) -> Iterator[tuple[int, Made, Counter[str], int]]:
        places = {_OneOfBatch(on_host, plans[index]): index for index in group}
        cache.computed, counted_bytes = Counter(), cache.added_bytes
        with cache.claim(digest([mixture.plan_key for mixture in places]), wait=True):
            for mixture in batcher.prepare(list(places)):
                result = function(mixture)
                mixture.release()
                mixture.analysis = None
                yield places[mixture], result, cache.computed, cache.added_bytes - counted_bytes
                cache.computed, counted_bytes = Counter(), cache.added_bytes

    made = {}
    groups = in_groups(range(len(plans)), min(_GROUP, 1 + len(plans) // server.size))
    with cache.timed(), server.at_work(work, groups) as results:
        for index, result, computed, added_bytes in progress(results, description, len(plans)):
            made[index] = result
            cache.computed += computed
            cache.added_bytes += added_bytes
    return [made[index] for index in range(len(plans))]
