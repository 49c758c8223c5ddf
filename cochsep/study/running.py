"""Train every system of the study, and score it under every pitch source."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.leakage.overlap import find_overlap
from cochsep.corpora.mixing import describe_mixtures, fingerprint_of
from cochsep.errors import ModelError
from cochsep.features.feature_set import Frontend
from cochsep.pitch.praat import reference_pitch
from cochsep.runtime.compute import seeded
from cochsep.runtime.gpu_server import GpuServer
from cochsep.scoring.metrics import PitchCounts, UnitCounts
from cochsep.settings import FeatureSettings
from cochsep.store.cache import Cache, Entry
from cochsep.store.digests import code_digest, digest
from cochsep.store.folder import Folder
from cochsep.store.model_folder import CARD, read_model, write_model
from cochsep.study.agreement import Agreement, compare_solvers
from cochsep.study.paper import (
    BASELINE,
    HMM,
    HMM_TANDEM,
    IDEAL,
    NOTHING,
    PROPOSED,
    TANDEM,
    TRACKS,
    Condition,
)
from cochsep.study.protocol import Protocol
from cochsep.study.settings import FEATURE_LABELS, StudySettings
from cochsep.svm.bank import SvmBank
from cochsep.svm.grid_search import choose_solver
from cochsep.tasks.interface import Workspace
from cochsep.tasks.stored import build_model, find_model
from cochsep.tasks.summary import with_development
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.unvoiced.accurate.tracks import find_tracks
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.cached import (
    CachedMixture,
    FeatureStore,
    PitchSource,
    source_pitch,
    tracked_pitch,
)
from cochsep.tasks.unvoiced.measures import Measure, MixtureScore
from cochsep.tasks.unvoiced.scoring import score_cached, score_mask
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from cochsep.tasks.unvoiced.tandem import train_tandem
from cochsep.tasks.unvoiced.tracker import train_tracker
from cochsep.tasks.unvoiced.training import fit_model
from cochsep.tasks.unvoiced.units import StoredUnits

MODELS = "models"
_RECEIPT = ".request"

_log = logging.getLogger(__name__)

_Scoring = tuple[object, Callable[[CachedMixture], MixtureScore]]
"""All that a score depends on, apart from the mixture; and the way to compute it."""


class Results(NamedTuple):
    """Everything that the tables and the figure are made from."""

    scores: dict[Condition, list[MixtureScore]]
    speakers: list[tuple[str, str]]
    """Of each test mixture."""
    center_hz: Tensor
    cards: dict[str, dict[str, Any]]
    """Each SVM system's model."""
    agreement: Agreement | None

    @property
    def development_score(self) -> float | None:
        """The proposed system's HIT-FA on the development mixtures."""
        score: float | None = self.cards[PROPOSED]["scores"]["hit_fa"]
        return score


def model_settings(settings: StudySettings) -> UnvoicedSettings:
    """Give the settings of the proposed system alone."""
    return UnvoicedSettings(**{k.name: getattr(settings, k.name) for k in fields(UnvoicedSettings)})


class Study:
    """One run. It resumes, since models stay in the output folder and all else in the cache."""

    def __init__(
        self,
        settings: StudySettings,
        protocol: Protocol,
        folder: Folder,
        device: torch.device,
        cache: Cache,
    ) -> None:
        """Build every system, so that a setting which cannot work fails before anything is run."""
        choose_solver(settings.svm, settings.seed, device)
        reference_pitch(torch.zeros(1))  # The test needs Praat.
        self._settings, self._protocol, self._folder = settings, protocol, folder
        proposed = model_settings(settings)
        systems = {PROPOSED: proposed}
        for names in settings.rivals:
            systems[" + ".join(FEATURE_LABELS[name] for name in names)] = replace(
                proposed,
                features=FeatureSettings(names),
                tandem=replace(proposed.tandem, train=False),
            )
        with seeded(settings.seed):
            self._stores = {
                system: FeatureStore(Analyser(own).to(device), cache)
                for system, own in systems.items()
            }
        self._store = self._stores[PROPOSED]
        self._measure = Measure(self._store.analyser.bank)

    def run(self) -> Results:
        """Train and score whatever an earlier run has not."""
        earlier = self._fit_tracker()
        self._hmm = tracked_pitch(self._store.analyser)
        _log.info("Tandem networks")
        taught = describe_mixtures(train_tandem(self._store, self._protocol.parts.training))
        self._tandem_key = digest(self._store.analyser.tandem_key(), self._hmm.key)
        sources = {HMM: self._hmm, IDEAL: source_pitch()}
        tandem = {pitch: self._tandem_pitch(pitch) for pitch in (HMM_TANDEM, TANDEM)}
        further = tandem | ({TRACKS: self._track_pitch()} if self._settings.track_pitch else {})
        scores: dict[Condition, list[MixtureScore]] = {}
        cards, agreement = {}, None
        for system, store in self._stores.items():
            _log.info("System: %s", system)
            ours = system == PROPOSED
            cards[system], svms = self._model(
                system, earlier | ({"tandem": taught} if ours else {})
            )
            ways = self._svm_scorings(system, svms, sources | further if ours else sources)
            for pitch in tandem if ours else ():
                way = partial(self._score_baseline, pitch=pitch)
                ways[Condition(BASELINE, pitch)] = tandem[pitch].key, way
            tested = store.labelled_by_praat()
            self._prepare(tested, sources.values())
            scores |= self._score(tested, ways)
            if ours and (count := self._settings.exact_channels):
                agreement = compare_solvers(store, svms, cards[system], self._protocol, count)
        scores[NOTHING] = [_of_all_zero_mask(score) for score in scores[Condition(PROPOSED, HMM)]]
        speakers = [plan.speakers for plan in self._protocol.test]
        return Results(
            scores, speakers, self._store.analyser.bank.center_hz.cpu(), cards, agreement
        )

    def _fit_tracker(self) -> dict[str, Any]:
        """Give every system one tracker, fitted to training speakers; describe them for a card."""
        if not (fitted := self._store.analyser.fitted_values()):
            return {}
        _log.info("Pitch tracker")
        heard = train_tracker(self._store, self._protocol.parts.training)
        for store in self._stores.values():
            store.analyser.fitted_values().load_state_dict(fitted.state_dict())
        return {"tracker": describe_mixtures(heard)}

    def _model(self, system: str, earlier: dict[str, Any]) -> tuple[dict[str, Any], SvmBank]:
        """Train a system, unless its folder holds the model that the same request made."""
        store, parts = self._stores[system], self._protocol.parts
        path = self._folder.path / MODELS / system.lower().replace(" ", "")
        folder = Folder(path, "study", overwrite=self._folder.overwrite)
        data = fingerprint_of(parts.training), fingerprint_of(parts.development), parts.folds
        code = store.front_end_key, [key for _, key in store.features], code_digest(fit_model)
        request, stored = digest(store.analyser.settings, data, code), None
        with suppress(ModelError, OSError, ValueError):
            found = read_model(path)
            stored = (
                found if (path / _RECEIPT).read_text() == f"{request} {found.card['id']}" else None
            )
            folder.recognise(_RECEIPT, [CARD, "*.safetensors"])
        if stored is None:
            folder.protect([CARD])
            with ExitStack() as until_written:
                workspace = Workspace(
                    folder, store.device, store.cache, until_written, CorpusCheck()
                )
                fitted = fit_model(store, parts, workspace, {"network": None} | earlier)
                assert fitted is not None
                with folder.writing(last=CARD) as new:
                    made = with_development(fitted, new)
                    card = write_model(new, fitted.settings, fitted.parts, made)
                    (new / _RECEIPT).write_text(f"{request} {card['id']}")
            stored = read_model(path)
        return stored.card, SvmBank.from_tensors(stored.parts["svm"]).to(store.device)

    def _svm_scorings(
        self, system: str, svms: SvmBank, sources: Mapping[str, PitchSource]
    ) -> dict[Condition, _Scoring]:
        key = digest(svms.tensors(), [key for _, key in self._stores[system].features])
        return {
            Condition(system, pitch): (
                (key, source.key),
                partial(score_cached, self._measure, svms, source=source),
            )
            for pitch, source in sources.items()
        }

    def _prepare(self, store: FeatureStore, sources: Iterable[PitchSource]) -> None:
        """On a GPU, cache the test's labels and features in batches, with workers for the rest."""
        for source in sources if GpuServer(store.device).size else ():
            StoredUnits(store, self._protocol.test, source)

    def _score(
        self, store: FeatureStore, ways: Mapping[Condition, _Scoring]
    ) -> dict[Condition, list[MixtureScore]]:
        """Take one mixture through every condition, so that it is filtered once."""
        plans, code = self._protocol.test, (code_digest(Study), store.truth_key)
        found: dict[tuple[Condition, int], MixtureScore] = {}
        for index, mixture in store.each(plans, "Scoring"):
            for condition, (key, way) in ways.items():
                entry = mixture.fetch("score", (key, code), partial(_as_entry, way, mixture))
                found[condition, index] = _from_entry(mixture.plan.id, entry)
        return {name: [found[name, index] for index in range(len(plans))] for name in ways}

    def _tandem(self, mixture: CachedMixture) -> dict[str, Tensor]:
        """Run the tandem algorithm from both starts, which share its costly part."""

        def compute() -> Entry:
            tandem, entry = self._store.analyser.tandem, dict[str, Tensor]()
            assert tandem is not None
            observation = tandem.observe(mixture.frontend.periphery)
            hmm_hz = mixture.pitch(self._hmm).pitch_hz[None].to(self._store.device)
            for pitch, start_hz in ((HMM_TANDEM, hmm_hz), (TANDEM, None)):
                voices = tandem(observation, start_hz)
                entry |= {pitch: voices.pitch_hz[0], f"{pitch} mask": voices.unvoiced_mask[0]}
            return entry

        return mixture.fetch("tandem", self._tandem_key, compute)

    def _tandem_pitch(self, pitch: str) -> PitchSource:
        return PitchSource(digest(self._tandem_key, pitch), lambda m: self._tandem(m)[pitch])

    def _track_pitch(self) -> PitchSource:
        """Separate each mixture with the bundled ``talkers`` model, and track each talker."""
        settings, stored = find_model("talkers", None, None)
        find_overlap(stored.card["data"], self._protocol.test).report(allowed=True)
        talkers = build_model(settings, stored.parts).to(self._store.device)
        assert isinstance(talkers, GroupingModel)

        def track(mixture: CachedMixture) -> Tensor:
            periphery = Periphery(talkers.bank, mixture.audio.waveform[None].to(talkers.device))
            return find_tracks(talkers, Frontend(periphery)).pitch_hz[0]

        return PitchSource(digest(stored.card["id"], code_digest(find_tracks)), track)

    def _score_baseline(self, mixture: CachedMixture, pitch: str) -> MixtureScore:
        found = self._tandem(mixture)
        return score_mask(self._measure, mixture, found[f"{pitch} mask"], found[pitch])


def _as_entry(way: Callable[[CachedMixture], MixtureScore], mixture: CachedMixture) -> Entry:
    score = way(mixture)
    assert score.pitch is not None
    snr_db = torch.tensor([score.input_snr_db, score.output_snr_db], dtype=torch.float64)
    return {"units": torch.stack(score.units), "snr_db": snr_db, **score.pitch._asdict()}


def _from_entry(name: str, entry: Entry) -> MixtureScore:
    pitch = PitchCounts(*(entry[field] for field in PitchCounts._fields))
    return MixtureScore(name, UnitCounts(*entry["units"]), pitch, *entry["snr_db"].tolist())


def _of_all_zero_mask(score: MixtureScore) -> MixtureScore:
    """Silence misses exactly the reference's energy, which is 0 dB; an undefined SNR stays NaN."""
    output_snr_db = 0.0 * abs(score.output_snr_db)
    return score._replace(
        units=score.units.of_all_zero_mask(), pitch=None, output_snr_db=output_snr_db
    )
