"""Fit the tracker of ``pitch=fitted`` to a corpus."""

from collections.abc import Mapping, Sequence
from random import Random

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import MixturePlan, fingerprint_of
from cochsep.corpora.surroundings import Surroundings
from cochsep.pitch.fitted.fitting import fit_tracker
from cochsep.pitch.fitted.salience import FittedSalience, FittedTracker
from cochsep.runtime.compute import true_float32
from cochsep.store.cache import Entry
from cochsep.store.digests import code_digest, digest
from cochsep.svm.grid_search import evenly_spread
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.cached import FeatureStore
from cochsep.tasks.unvoiced.tracker_data import VoicePool

_MOST_MIXTURES = 200
_BATCH_SIZE = 4
_SPEECH_PER_BATCH_S = 3
_MOST_BATCHES = 400


def fit_to_speech(
    analyser: Analyser,
    speech: Mapping[str, Sequence[Tensor]],
    batches: int,
    surroundings: Surroundings | None = None,
) -> None:
    """Fit an analyser's tracker in place, starting from the values that it has.

    Each speaker's utterances are varied and mixed anew for every batch, in any ``surroundings``.
    """
    salience, tracker, seed = analyser.salience, analyser.tracker, analyser.settings.seed
    assert isinstance(salience, FittedSalience)
    assert isinstance(tracker, FittedTracker)
    pool, rng = VoicePool(speech, seed, surroundings), Random(f"tracker/{seed}")
    device = analyser.bank.taps.device

    def draw() -> tuple[Periphery, Tensor]:
        waveform, pitch_hz = (part.to(device) for part in pool.draw(_BATCH_SIZE, rng))
        return Periphery(analyser.bank, waveform), pitch_hz

    with true_float32(device):
        fit_tracker(salience, tracker, draw, batches, seed)


def train_tracker(
    store: FeatureStore, plans: Sequence[MixturePlan], surroundings: Surroundings | None = None
) -> list[MixturePlan]:
    """Fit the tracker of the store's analyser to the sources of some of ``plans``, and list those.

    The values are cached, so a sweep fits them once.
    """
    analyser, seed = store.analyser, store.analyser.settings.seed
    chosen = [plans[index] for index in evenly_spread(len(plans), _MOST_MIXTURES)]

    def compute() -> Entry:
        speech: dict[str, list[Tensor]] = {}
        for plan in chosen:
            for speaker, source in zip(plan.speakers, plan.load().sources, strict=True):
                speech.setdefault(speaker, []).append(source)
        samples = sum(len(source) for sources in speech.values() for source in sources)
        batches = min(-(-samples // (_SPEECH_PER_BATCH_S * SAMPLE_RATE)), _MOST_BATCHES)
        fit_to_speech(analyser, speech, batches, surroundings)
        return analyser.fitted_values().state_dict()

    code = code_digest(train_tracker), store.arithmetic
    data = fingerprint_of(chosen), [plan.speakers for plan in chosen], surroundings or None
    key = digest(data, code, seed)
    with store.cache.claim(key, wait=True):
        analyser.fitted_values().load_state_dict(store.cache.fetch("tracker", key, compute))
    return chosen
