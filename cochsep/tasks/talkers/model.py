"""The two models of ``task=talkers``. Each builds on an unvoiced model's pitch tracker."""

from abc import abstractmethod
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from cochsep.features.feature_set import Frontend
from cochsep.features.gfcc import cosine_transform, gammatone_feature
from cochsep.inference.model import ChunkAligner, Model, Parts
from cochsep.inference.second_pass import SecondPass
from cochsep.inference.separation import Separation
from cochsep.network.cues import CueExtractor
from cochsep.network.network import Network
from cochsep.network.refiner import Refiner
from cochsep.network.refiner_cues import Conditioning
from cochsep.network.refiners import build_refiner
from cochsep.settings.checks import require
from cochsep.tasks.talkers.chunk_alignment import TALKERS, TalkerAligner
from cochsep.tasks.talkers.clustering import cluster_streams, number_streams
from cochsep.tasks.talkers.conditioning import CONDITIONING_SIZE, talker_conditioning
from cochsep.tasks.talkers.conversation import PEOPLE, Conversation
from cochsep.tasks.talkers.custom import CustomTalkers
from cochsep.tasks.talkers.grouping import GroupingNetwork, same_order
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork
from cochsep.tasks.talkers.stereo import Stereo, Tracks
from cochsep.tasks.talkers.streams import (
    StreamCues,
    describe_streams,
    follow_contours,
    harmonic_lead,
    swap_where,
)
from cochsep.tasks.talkers.track_cues import describe_tracks
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.model import load as load_unvoiced

_COEFFICIENTS = 30
# The grouping depends on where chunks are cut, however much they overlap. So the model with a
# refiner, which is the slowest, overlaps them only a little.
_REFINED_CONTEXT_FRAMES = 100
_TIE = 1e-6  # Two equal pitches fit a unit equally well, and rounding must not choose between them.
# In aligning chunks, the voices outweigh the shared samples once one order is about 20 % closer.
_CLUSTER_ODDS = 10.0


def _means(voices: Tensor) -> Tensor:
    return voices[:, :-1] / voices[:, -1:].clamp_min(1e-9)


def _cluster_voices(labels: Tensor, vectors: Tensor, pitch_hz: Tensor, alone: Tensor) -> Tensor:
    """Sum each talker's spectral shape and pitch, over the frames that have only one pitch."""
    labels = labels.where(~alone, labels.abs()) * (pitch_hz.flip(1) == 0)
    described = torch.cat(
        [F.normalize(vectors, dim=-1), pitch_hz.clamp_min(1).log2()[..., None]], -1
    )
    # What seems one talker may be two who take turns, so such a chunk gets little weight.
    groups = torch.stack([labels > 0, labels < 0], 1).flatten(2) * torch.where(alone, 0.01, 1.0)
    return groups @ F.pad(described.flatten(1, 2), (0, 1), value=1.0)


class Shares(NamedTuple):
    """What the grouping gives for a batch.

    These are the first talker's mask, both talkers' pitches, a summary of both voices for aligning
    chunks, and the refiner's input if there is a refiner.
    """

    mask: Tensor
    pitch_hz: Tensor
    voices: Tensor
    conditioning: Conditioning | None = None


class TalkersModel(Model):
    """The base of both models. They estimate one mask, and the second talker gets 1 minus it."""

    source_names = extracted_names = TALKERS
    longest_chunk_s = 60.0

    def __init__(self, settings: TalkersSettings, unvoiced: UnvoicedModel) -> None:
        super().__init__(unvoiced.bank, unvoiced.resynthesis)
        self.settings, self.unvoiced = settings, unvoiced
        self.refiner: Refiner | None = None
        self.full_band_names = TALKERS if settings.full_band else ()

    def parts(self) -> Parts:
        """See ``Model``."""
        return self.unvoiced.parts()

    def chunk_aligner(self) -> ChunkAligner:
        """See ``Model``."""
        return TalkerAligner(self._likeness, self.context_frames)

    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """See ``Model``. Audio channels are averaged, but ``_follow`` may use a stereo pair."""
        mixture = waveform.mean(1) if waveform.ndim == 3 else waveform
        periphery = Periphery(self.bank, mixture, lengths)
        tracks, track_cues = self._follow(
            waveform, periphery, self.split(Frontend(periphery), pitch_hz)
        )
        return Separation(
            dict(zip(TALKERS, tracks.sources.unbind(1), strict=True)),
            dict(zip(TALKERS, tracks.masks.unbind(1), strict=True)),
            pitch_hz=tracks.pitch_hz,
            notes={"voices": tracks.voices},
            frame_notes={} if track_cues is None else {"track_cues": track_cues},
        )

    def split(self, frontend: Frontend, pitch_hz: Tensor | None = None) -> Tracks:
        """Separate a batch into two tracks, without diarization."""
        periphery = frontend.periphery
        share, pitch_hz, voices, conditioning = self._share(frontend, pitch_hz)
        masks = torch.stack([share, 1 - share], 1) * periphery.audible_frames[:, None, None]
        if self.refiner is None or conditioning is None:
            sources = self.resynthesis(periphery.centred, masks.transpose(0, 1)).transpose(0, 1)
        else:
            sources = self.refiner.refine(periphery, conditioning).sources
        return Tracks(sources, masks, pitch_hz, voices)

    def _follow(
        self, waveform: Tensor, periphery: Periphery, tracks: Tracks
    ) -> tuple[Tracks, Tensor | None]:
        """Give the final tracks, and the packed ``TrackCues`` if the model does diarization."""
        return tracks, None

    def _contours(self, frontend: Frontend, pitch_hz: Tensor | None) -> Tensor:
        if pitch_hz is None:
            pitch_hz = self.unvoiced.analyser.track(frontend)
        return follow_contours(pitch_hz * frontend.periphery.valid_frames[:, None])

    @abstractmethod
    def _share(self, frontend: Frontend, pitch_hz: Tensor | None) -> Shares:
        """Track the pitches, and divide the units between the two talkers."""

    @abstractmethod
    def _likeness(self, voices: Tensor, earlier: Tensor) -> Tensor:
        """Give the log odds that two summaries of voices list the talkers in the same order."""


class ClusteringModel(TalkersModel):
    """``recipe=paper``: Hu and Wang's (2013) unsupervised grouping, by clustering."""

    heavy = True
    transform: Tensor

    def __init__(self, settings: TalkersSettings, unvoiced: UnvoicedModel) -> None:
        super().__init__(settings, unvoiced)
        channels = settings.unvoiced.bank.channels
        if channels % 4 or channels < 32:
            raise ConfigError("unvoiced= must have a multiple of 4 channels, and at least 32.")
        self.cues = CueExtractor(self.bank)
        transform = cosine_transform(channels, _COEFFICIENTS).float()
        self.register_buffer("transform", transform, persistent=False)

    def _share(self, frontend: Frontend, pitch_hz: Tensor | None) -> Shares:
        periphery, pitch_hz = frontend.periphery, self._contours(frontend, pitch_hz)
        pitched = pitch_hz > 0
        first, second = pitched[:, :, None].unbind(1)
        unvoiced = (self.unvoiced.decide(frontend, pitch_hz)[0] > 0).float()
        voiced = (harmonic_lead(self.cues, self.cues(periphery), pitch_hz) > _TIE).mT.float()
        share = torch.where(first, voiced.where(second, 1 - unvoiced), unvoiced.where(second, 0.5))
        feature = gammatone_feature(periphery.response, self.bank.center_hz)
        vectors = (torch.stack([share, 1 - share], 1) * feature[:, None]).mT @ self.transform
        labels = cluster_streams(number_streams(pitch_hz), vectors, self.settings.clustering)

        # The method assumes two talkers, and would split a single one.
        overlap = pitched.all(1).sum(1) / pitched.any(1).sum(1).clamp_min(1)
        alone = (overlap < self.settings.clustering.least_overlap)[:, None, None]
        # Where both streams went to one talker, that talker has the whole frame.
        own, other = labels[:, :, None].unbind(1)
        own, other = own.where(first, -other), other.where(second, -own)
        mask = 0.5 + 0.5 * (own * share + other * (1 - share))
        rows = torch.stack([(pitch_hz * (labels == sign)).amax(1) for sign in (1, -1)], 1)
        return Shares(
            mask.where(~alone, 1.0),
            rows.where(~alone, F.pad(pitch_hz.amax(1, keepdim=True), (0, 0, 0, 1))),
            _cluster_voices(labels, vectors, pitch_hz, alone),
        )

    def _likeness(self, voices: Tensor, earlier: Tensor) -> Tensor:
        distance = (_means(voices)[:, None] - _means(earlier)).norm(dim=-1)
        known = (voices[:, -1:] * earlier[:, -1]) > 0
        # A talker who has not spoken is no nearer than any other.
        distance = distance.where(known, (distance * known).max())
        kept, swapped = distance.trace(), distance.flip(0).trace()
        odds: Tensor = _CLUSTER_ODDS * (swapped - kept) / (swapped + kept).clamp_min(1e-12)
        return odds


class GroupingModel(TalkersModel):
    """``recipe=default``: a grouping network, and optionally a refiner and a voice network."""

    optional_names = PEOPLE[2:]

    def __init__(self, settings: TalkersSettings, unvoiced: UnvoicedModel) -> None:
        super().__init__(settings, unvoiced)
        if unvoiced.analyser.network is None:
            raise ConfigError("recipe=default needs an unvoiced= model that has a network.")
        front = settings.unvoiced
        self.network = GroupingNetwork(
            front.bank.channels, front.network.band_width, settings.network
        ).eval()
        self.voices = VoiceNetwork(settings.voices).eval() if settings.voices.enabled else None
        if settings.refiner.enabled:
            pitches = unvoiced.analyser.network.cues.fine_hz
            self.refiner = build_refiner(
                self.bank, settings.refiner, pitches, conditioning=CONDITIONING_SIZE, sources=2
            )
            self.context_frames = _REFINED_CONTEXT_FRAMES
        self.heavy = front.pitch.salience != "network"
        self.has_turns = self.hears_channels = settings.voices.enabled
        self.stereo = Stereo(self.bank)

    def networks(self) -> dict[str, nn.Module]:
        """Give the networks that it adds to the unvoiced model, by their names in ``parts``."""
        networks = {"grouping": self.network, "voices": self.voices, "refiner": self.refiner}
        return {name: network for name, network in networks.items() if network is not None}

    def parts(self) -> Parts:
        """See ``Model``."""
        own = {name: network.state_dict() for name, network in self.networks().items()}
        return {**super().parts(), **own}

    def conditioning(self, periphery: Periphery) -> Conditioning:
        """Run the stages before the refiner, and give the refiner's input. Training uses this."""
        conditioning = self._share(Frontend(periphery), None).conditioning
        assert conditioning is not None
        return conditioning

    def choose(self, name: str, value: Any) -> bool:
        """See ``Model``. With a voice network, ``talkers`` gives the number of people."""
        if name != "talkers" or not self.has_turns:
            return super().choose(name, value)
        fits = value in range(1, len(PEOPLE) + 1) and value is not True
        require(fits, name, value, f"a whole number from 1 to {len(PEOPLE)}")
        self.choices[name] = int(value)
        return True

    def second_pass(self, sample_rate: int) -> SecondPass | None:
        """See ``Model``."""
        if not self.has_turns:
            return None
        return Conversation(sample_rate, self.choices.get("talkers"))

    def _follow(
        self, waveform: Tensor, periphery: Periphery, tracks: Tracks
    ) -> tuple[Tracks, Tensor | None]:
        if self.voices is None:
            return tracks, None
        valid, side = periphery.valid_frames, None
        if waveform.ndim == 3 and waveform.shape[1] == 2:
            tracks, side = self.stereo(waveform, tracks, valid)
        cues = describe_tracks(
            self.voices, tracks.sources, periphery.centred, tracks.pitch_hz, valid, side
        )
        return tracks, cues.packed()

    @property
    def front(self) -> Network:
        """The pitch network."""
        assert self.unvoiced.analyser.network is not None
        return self.unvoiced.analyser.network

    def describe(self, frontend: Frontend, pitch_hz: Tensor | None = None) -> StreamCues:
        """Run everything before the grouping network."""
        front, pitch_hz = self.front, self._contours(frontend, pitch_hz)
        return describe_streams(
            front.cues, frontend.cues_of(front), frontend.heard_by(front), pitch_hz
        )

    def _share(self, frontend: Frontend, pitch_hz: Tensor | None) -> Shares:
        cues = self.describe(frontend, pitch_hz)
        output = self.network(cues, frontend.periphery.valid_frames)
        pitch_hz = swap_where(cues.pitch_hz, output.order[:, None] < 0)
        voices = F.pad(torch.stack([output.voices, -output.voices], 1), (0, 1), value=1.0)
        voices = voices * (pitch_hz > 0).sum((1, 2), True)
        conditioning = (
            talker_conditioning(frontend.cues_of(self.front), output, pitch_hz)
            if self.refiner
            else None
        )
        return Shares(output.talkers.sigmoid().mT, pitch_hz, voices, conditioning)

    def _likeness(self, voices: Tensor, earlier: Tensor) -> Tensor:
        return same_order(_means(voices), _means(earlier))[0, 0]


def build_talkers(settings: TalkersSettings, parts: Parts) -> TalkersModel:
    """Make an untrained model, built on the unvoiced model whose weights are in ``parts``."""
    kind = GroupingModel if settings.method == "grouping" else ClusteringModel
    return kind(settings, load_unvoiced(settings.unvoiced, parts))


def load(settings: TalkersSettings, parts: Parts) -> Model:
    """Rebuild a model from its settings and stored weights."""
    if settings.custom:
        return CustomTalkers.load(settings, parts)
    model = build_talkers(settings, parts)
    if isinstance(model, GroupingModel):
        for name, network in model.networks().items():
            network.load_state_dict(parts[name])
    return model
