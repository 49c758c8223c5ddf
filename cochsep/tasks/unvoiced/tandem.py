"""Prepare mixtures for the tandem algorithm's networks, and train them."""

from collections.abc import Sequence
from random import Random

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.augmentation import mild_noise
from cochsep.corpora.mixing import MixturePlan, fingerprint_of, mix
from cochsep.pitch.tandem.training import (
    OCTAVE_FRAMES,
    TandemExample,
    prepare_example,
    train_networks,
)
from cochsep.runtime.progress import progress
from cochsep.store.cache import Entry
from cochsep.store.digests import code_digest, digest
from cochsep.svm.grid_search import evenly_spread
from cochsep.tasks.unvoiced.cached import CachedMixture, FeatureStore


def train_tandem(store: FeatureStore, plans: Sequence[MixturePlan]) -> list[MixturePlan]:
    """Train the networks of the store's analyser on some of ``plans``, and list those.

    The weights are cached, so a sweep over other settings trains them once.
    """
    tandem, seed = store.analyser.tandem, store.analyser.settings.seed
    assert tandem is not None
    networks, steps = tandem.networks, tandem.settings.steps
    chosen = [plans[index] for index in evenly_spread(len(plans), tandem.settings.mixtures)]
    frames = -(-OCTAVE_FRAMES // len(chosen))

    def compute() -> Entry:
        examples = [
            _example(store.mixture(plan), frames, Random(f"tandem/{seed}/{index}"), index % 2 == 1)
            for index, plan in enumerate(progress(chosen, "Preparing the tandem networks"))
        ]
        train_networks(networks, examples, steps, seed)
        return networks.state_dict()

    code = code_digest(train_tandem), store.truth_key
    key = digest(fingerprint_of(chosen), store.front_end_key, code, steps, seed)
    with store.cache.claim(key, wait=True):
        networks.load_state_dict(store.cache.fetch("tandem-networks", key, compute))
    return chosen


def _example(mixture: CachedMixture, frames: int, rng: Random, noisy: bool) -> TandemExample:
    """With ``noisy``, steady noise at 0 dB takes the second talker's place."""
    bank, device = mixture.store.analyser.bank, mixture.store.device
    audio, pitch_hz = mixture.audio, mixture.truth.pitch_hz.clone()
    if noisy:
        audio = mix(audio.sources[0], mild_noise(audio.sources[0], rng))
        pitch_hz[1] = 0
    periphery = Periphery(bank, audio.waveform[None].to(device))
    energy = bank.cochleagram(audio.sources.to(device))
    return prepare_example(periphery, pitch_hz.to(device), energy, frames)
