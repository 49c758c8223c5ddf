"""The unvoiced separator on the talkers' tracks, which also says whose each sound is."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.features.feature_set import Frontend
from cochsep.features.pitch_based import single_pitch_hz
from cochsep.inference.model import ChunkAligner, Parts
from cochsep.inference.separation import Separation
from cochsep.network.layers import halved
from cochsep.settings.checks import parse
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel
from cochsep.svm.bank import SvmBank
from cochsep.svm.thresholds import graded_mask
from cochsep.tasks.talkers.chunk_alignment import TALKERS
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.talkers.model import load as load_talkers
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.unvoiced.accurate.tracks import PitchedTracks, TrackFeature, find_tracks
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.settings import TrackSettings, UnvoicedSettings

_OF_TALKERS = "talkers_"
"""Comes before the names of the ``talkers`` model's parts."""
_OWN_SOURCES = ("unvoiced1", "unvoiced2")


class TrackAnalyser(Analyser):
    """Takes the pitch from the talkers' tracks, and adds their features to the others."""

    def __init__(self, settings: UnvoicedSettings, parts: Parts) -> None:
        """``parts`` hold those of the ``talkers`` model, which are kept as they were stored."""
        super().__init__(settings)
        self._stored = {name: part for name, part in parts.items() if name.startswith(_OF_TALKERS)}
        own = {name.removeprefix(_OF_TALKERS): part for name, part in self._stored.items()}
        talkers = load_talkers(parse(TalkersSettings, settings.tracks.talkers), own)
        assert isinstance(talkers, GroupingModel)
        if talkers.bank.settings != self.bank.settings:
            raise ConfigError("recipe=accurate has the filterbank of `talkers`. Leave bank.* out.")
        if self.network is not None:  # Both networks hear the same cues.
            self.network.cues = talkers.front.cues
        self.features.append(TrackFeature(talkers))
        self.eval()

    @classmethod
    def on(cls, talkers: StoredModel, settings: UnvoicedSettings) -> "TrackAnalyser":
        """Build on a stored ``talkers`` model, less the network that tells its people apart."""
        kept = asdict(talkers.settings(TalkersSettings))
        del kept["voices"]
        parts = {_OF_TALKERS + name: one for name, one in talkers.parts.items() if name != "voices"}
        return cls(replace(settings, tracks=TrackSettings(True, kept)), parts)

    @property
    def _feature(self) -> TrackFeature:
        feature = self.features[-1]
        assert isinstance(feature, TrackFeature)
        return feature

    @property
    def talkers(self) -> GroupingModel:
        """The model that makes the tracks."""
        return self._feature.talkers

    def tracks(self, frontend: Frontend) -> PitchedTracks:
        """Give a batch's tracks, which are computed once."""
        return find_tracks(self.talkers, frontend)

    def track(self, frontend: Frontend) -> Tensor:
        """Give the pitch with a row for each talker."""
        return self.tracks(frontend).pitch_hz

    def tracker_key(self) -> str:
        """See ``Analyser``."""
        return digest(self._feature.key(), self.settings.tracks)

    def parts(self) -> Parts:
        """See ``Analyser``. Networks are halved, so that their files equal the bundled ones."""
        own = dict(super().parts())
        if "network" in own:
            own["network"] = halved(own["network"])
        return own | self._stored


class AccurateModel(UnvoicedModel):
    """Gives the unvoiced speech, and each talker's share of it."""

    source_names = ("unvoiced", *_OWN_SOURCES)
    analyser: TrackAnalyser

    def __init__(self, analyser: TrackAnalyser, svms: SvmBank) -> None:
        super().__init__(analyser, svms)
        self.context_frames = analyser.talkers.context_frames
        self.longest_chunk_s = analyser.talkers.longest_chunk_s
        self.skips_context = False

    def forward(
        self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None, kept: range | None = None
    ) -> Separation:
        """See ``Model``."""
        frontend = Frontend(Periphery(self.bank, waveform, lengths))
        margins, pitch_hz = self.decide(frontend, pitch_hz)
        mask = graded_mask(margins, self.svms.threshold, self.analyser.settings.mask_levels)
        tracks = self.analyser.tracks(frontend)
        first = tracks.first_is_unpitched(single_pitch_hz(pitch_hz))[:, None]
        masks = mask * first, mask * ~first
        one, other = (self.resynthesis(frontend.periphery.centred, own) for own in masks)
        return Separation(
            dict(zip(self.source_names, (one + other, one, other), strict=True)),
            dict(zip(self.source_names, (mask, *masks), strict=True)),
            pitch_hz=pitch_hz,
            decisions={"unvoiced": margins},
            notes={"voices": tracks.voices},
        )

    def chunk_aligner(self) -> ChunkAligner:
        """Keep each talker's number from chunk to chunk, as the ``talkers`` model does."""
        align = self.analyser.talkers.chunk_aligner()

        def renamed(result: Separation, old: Sequence[str], new: Sequence[str]) -> Separation:
            sources, masks = (
                {name: named[was] for was, name in zip(old, new, strict=True)}
                for named in (result.sources, result.masks)
            )
            return replace(result, sources=sources, masks=masks)

        def aligned(result: Separation, kept: slice) -> Separation:
            own = renamed(
                align(renamed(result, _OWN_SOURCES, TALKERS), kept), TALKERS, _OWN_SOURCES
            )
            return replace(
                own, sources=result.sources | own.sources, masks=result.masks | own.masks
            )

        return aligned
