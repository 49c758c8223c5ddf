"""Give an analyser its network: the bundled one, or one trained on part of the corpus."""

import hashlib
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.data.audio import read_speech
from cochsep.data.corpus import Corpus
from cochsep.data.partition import shuffled
from cochsep.errors import ConfigError, CorpusError
from cochsep.settings import ModelSettings
from cochsep.tasks.model_folder import PRETRAINED, read_model
from cochsep.tasks.unvoiced.examples import VoicePool
from cochsep.tasks.unvoiced.model import Analyser
from cochsep.tasks.unvoiced.network_training import train_network


def load_bundled_network(analyser: Analyser) -> dict[str, Any]:
    """Copy the bundled weights in, and give the record of their training."""
    assert analyser.network is not None
    bundled, settings = read_model(PRETRAINED / "unvoiced"), analyser.settings
    network = replace(
        settings.network, train=True, held_out_share=bundled.settings.network.held_out_share
    )
    if (settings.bank, network) != (bundled.settings.bank, bundled.settings.network):
        raise ConfigError(
            "The bundled network does not have these bank.* or network.* settings. "
            "Add network.train=true to train one that does."
        )
    analyser.network.load_state_dict(bundled.parts["network"])
    record: dict[str, Any] = bundled.card["data"]["network"]
    return record


def train_own_network(
    analyser: Analyser, corpus: Corpus, reserve: int, output: Path
) -> dict[str, Any]:
    """Train on all but the held-out speakers, at least ``reserve`` of them, and give the record."""
    assert analyser.network is not None
    settings = analyser.settings
    held_out = max(reserve, round(settings.network.held_out_share * len(corpus)))
    speakers = sorted(shuffled(corpus, settings.seed, "network")[held_out:])
    if len(speakers) < 2:
        raise CorpusError(
            f"network.train=true needs {held_out + 2} speakers, and has {len(corpus)}."
        )
    speech = _read({speaker: corpus[speaker] for speaker in speakers}, settings.network.minutes)
    pool = VoicePool(speech, analyser.bank, settings.network.variants, settings.seed)
    checkpoint = output / "checkpoints" / f"network-{_fingerprint(settings, speech)}.safetensors"
    train_network(
        analyser.network,
        analyser.bank,
        pool,
        settings.network,
        seed=settings.seed,
        checkpoint=checkpoint,
    )
    samples = sum(len(utterance) for utterances in speech.values() for utterance in utterances)
    return {"speakers": sorted(speech), "minutes": round(samples / SAMPLE_RATE / 60, 1)}


def _read(corpus: Corpus, minutes: int) -> dict[str, list[Tensor]]:
    """Read an utterance of each speaker in turn, until there are enough."""
    speech: dict[str, list[Tensor]] = {}
    remaining = minutes * 60 * SAMPLE_RATE
    for paths in zip_longest(*corpus.values()):
        for speaker, path in zip(corpus, paths, strict=True):
            if path is not None and remaining > 0:
                speech.setdefault(speaker, []).append(read_speech(path))
                remaining -= len(speech[speaker][-1])
    return speech


def _fingerprint(settings: ModelSettings, speech: dict[str, list[Tensor]]) -> str:
    """Hash all that the network depends on, so that no other run's checkpoint is resumed."""
    digest = hashlib.sha256(repr((settings.seed, settings.bank, settings.network)).encode())
    for speaker, utterances in speech.items():
        for utterance in utterances:
            digest.update(speaker.encode() + utterance.numpy().tobytes())
    return digest.hexdigest()[:16]
