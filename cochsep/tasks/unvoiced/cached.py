"""A mixture whose audio, truth, pitch tracks and features are each computed once, and kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import Mixture, MixturePlan, plan_digest
from cochsep.features.feature_set import CustomFeature, Feature, Frontend
from cochsep.features.pitch_based import single_pitch_hz
from cochsep.runtime.progress import progress
from cochsep.store.cache import Cache, Entry
from cochsep.store.digests import code_digest, digest
from cochsep.store.libraries import installed_version
from cochsep.store.model_folder import version_of
from cochsep.svm.bank import SvmBank
from cochsep.svm.smoothing import continues, smoothed
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.measures import Truth, find_truth
from cochsep.tasks.unvoiced.target import one_pitch_frames

SOURCE_PITCH = "the sources'"
"""The key of ``source_pitch``."""


class PitchSource(NamedTuple):
    """A way to get a mixture's pitch."""

    key: str
    """A digest of all that the track depends on, apart from the mixture and the bank."""
    track: Callable[["CachedMixture"], Tensor]
    """Gives ``(2, frames)``. It may start from another source's ``pitch``."""
    alone: bool = False
    """If the mixtures will get no other pitch, features are kept for its one-pitch frames only."""


class PitchTrack(NamedTuple):
    """A mixture's pitch, on the CPU."""

    pitch_hz: Tensor
    """``(2, frames)``."""
    frames: Tensor
    """The audible frames with exactly one pitch, boolean ``(frames,)``."""


@dataclass
class Known:
    """What has been found out about a mixture, which spares another view of it that work."""

    plan_key: str
    audio_key: str | None = None
    tracks: dict[str, PitchTrack] = field(default_factory=dict)


def source_pitch() -> PitchSource:
    """Take the pitch of the clean sources, from the store's ``truth``."""
    return PitchSource(SOURCE_PITCH, lambda mixture: mixture.truth.pitch_hz)


def tracked_pitch(analyser: Analyser) -> PitchSource:
    """Take the pitch that an analyser's tracker finds in the mixture."""
    return PitchSource(analyser.tracker_key(), lambda mixture: analyser.track(mixture.frontend)[0])


def training_pitch(analyser: Analyser) -> PitchSource:
    """Take the pitch that an analyser's SVMs learn with."""
    if analyser.settings.training_pitch == "tracked":
        return tracked_pitch(analyser)
    return source_pitch()._replace(alone=True)


class FeatureStore:
    """An analyser's features of any mixture, through a cache. The analyser must not change."""

    def __init__(self, analyser: Analyser, cache: Cache, *, praat: bool = False) -> None:
        """With ``praat``, Praat labels the mixtures; see ``find_truth``."""
        self.analyser, self.cache, self.praat = analyser, cache, praat
        self.device = analyser.bank.taps.device
        with cache.timed():
            # Devices and versions of torch round differently.
            self.arithmetic = self.device.type, str(torch.__version__)
            code = version_of("periphery"), code_digest(Periphery)
            self.front_end_key = digest(analyser.bank.settings, code, self.arithmetic)
            labeller = installed_version("praat-parselmouth") if praat else "boersma"
            self.truth_key = digest(code_digest(find_truth), labeller)
            self.features = [(feature, feature.key()) for feature in analyser.each_feature()]

    def labelled_by_praat(self) -> "FeatureStore":
        """Give the same store with Praat's labels, for test mixtures."""
        return FeatureStore(self.analyser, self.cache, praat=True)

    def mixture(self, plan: MixturePlan) -> "CachedMixture":
        """Give a view of one mixture. Nothing is computed until it is asked for."""
        return CachedMixture(self, plan)

    def each(
        self, plans: Sequence[MixturePlan], description: str
    ) -> Iterator[tuple[int, "CachedMixture"]]:
        """Yield every mixture with its index, leaving those that another job is on until last.

        Jobs that need the same entries thereby share the work of computing them.
        """

        def claimed() -> Iterator[tuple[int, CachedMixture]]:
            waiting = list(range(len(plans)))
            for wait in (False, True):
                trying, waiting = waiting, []
                for index in trying:
                    mixture = self.mixture(plans[index])
                    with self.cache.claim(mixture.plan_key, wait=wait) as free:
                        if free:
                            yield index, mixture
                            mixture.release()
                        else:
                            waiting.append(index)

        return progress(claimed(), description, len(plans))


class CachedMixture:
    """One mixture of a ``FeatureStore``. Results are on the CPU."""

    def __init__(self, store: FeatureStore, plan: MixturePlan, known: Known | None = None) -> None:
        self.store, self.plan = store, plan
        with store.cache.timed():
            self.known = known or Known(digest(plan_digest(plan), code_digest(type(plan))))

    @property
    def plan_key(self) -> str:
        """A digest of what it is made from."""
        return self.known.plan_key

    @cached_property
    def audio(self) -> Mixture:
        """The mixture and its sources."""
        entry = self.store.cache.fetch("mixture", self.plan_key, lambda: self.plan.load()._asdict())
        return Mixture(**entry)

    @cached_property
    def frontend(self) -> Frontend:
        """The front end's view, as a batch of one on the analyser's device."""
        waveform = self.audio.waveform[None].to(self.store.device)
        return Frontend(Periphery(self.store.analyser.bank, waveform))

    def fetch(
        self,
        kind: str,
        dependencies: object,
        compute: Callable[[], Entry],
        rows: Sequence[int] | None = None,
    ) -> dict[str, Tensor]:
        """Keep anything that depends on this mixture's samples, the bank and ``dependencies``."""
        with self.store.cache.timed(), torch.no_grad():
            known = self.known
            known.audio_key = known.audio_key or digest(self.audio, self.store.front_end_key)
            key = digest(known.audio_key, dependencies)
            return self.store.cache.fetch(kind, key, compute, rows)

    @cached_property
    def truth(self) -> Truth:
        """The pitch of the sources, and the ideal mask."""

        def compute() -> Entry:
            bank, praat = self.store.analyser.bank, self.store.praat
            return find_truth(bank, self.audio.sources, praat=praat)._asdict()

        return Truth(**self.fetch("truth", self.store.truth_key, compute))

    def pitch(self, source: PitchSource) -> PitchTrack:
        """Give the track from one source."""

        def compute() -> Entry:
            pitch_hz, audible = self._tracked(source)
            return PitchTrack(pitch_hz, one_pitch_frames(pitch_hz) & audible)._asdict()

        if source.key not in self.known.tracks:
            key = self.store.truth_key if source.key == SOURCE_PITCH else source.key
            self.known.tracks[source.key] = PitchTrack(**self.fetch("track", key, compute))
        return self.known.tracks[source.key]

    def _tracked(self, source: PitchSource) -> tuple[Tensor, Tensor]:
        """Give the pitch, and the audible frames."""
        return source.track(self).cpu(), self.frontend.periphery.audible_frames[0].cpu()

    def _described(self, feature: Feature, pitch_hz: Tensor) -> Tensor:
        values: Tensor = feature(self.frontend, pitch_hz[None].to(self.store.device))
        return values[0].cpu()

    def features(self, source: PitchSource, channels: Sequence[int] | None = None) -> Tensor:
        """Describe the units of ``pitch(source).frames``: ``(channels, units, size)``."""
        track, parts = self.pitch(source), []
        with self.store.cache.timed():
            for feature, key in self.store.features:
                cut = feature.uses_pitch or source.alone
                values = self._values(feature, key, track, cut, channels)
                parts.append(values if cut else values[:, track.frames])
                if isinstance(feature, CustomFeature):
                    feature.check(parts[-1])
            return torch.cat(parts, -1)

    def decisions(self, svms: SvmBank, source: PitchSource) -> Tensor:
        """Give those units' decision values, ``(channels, units)``, on the store's device."""
        frames, device = self.pitch(source).frames, self.store.device
        values, linked = svms(self.features(source).to(device)), continues(frames)[frames]
        return smoothed(values, linked.to(device), self.store.analyser.settings.svm.smoothing)

    def prepare(self, source: PitchSource) -> None:
        """See that the features are in the cache, without reading them."""
        for feature, key in self.store.features:
            self._values(feature, key, self.pitch(source), feature.uses_pitch or source.alone, [])

    def release(self) -> None:
        """Drop the audio and the filters' outputs, and keep the keys, the truth and the tracks."""
        for name in ("audio", "frontend"):
            vars(self).pop(name, None)

    def _values(
        self,
        feature: Feature,
        key: str,
        track: PitchTrack,
        cut: bool,
        channels: Sequence[int] | None,
    ) -> Tensor:
        """Give a feature in all frames or, if ``cut``, in the track's one-pitch frames."""

        def compute() -> Entry:
            pitch_hz = single_pitch_hz(track.pitch_hz)
            values = self._described(feature, pitch_hz)
            return {"values": values[:, track.frames] if cut else values}

        dependencies = key, track if cut else None
        return self.fetch(f"features-{feature.kind}", dependencies, compute, channels)["values"]
