"""What the network learns for the stops task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.heard import describe_noises
from cochsep.corpora.noisy import Utterance
from cochsep.formats.labels import Phone
from cochsep.learning.losses import pitch_loss, weighted_loss
from cochsep.learning.material import Material
from cochsep.learning.trainer import (
    DEVELOPMENT_MINUTES,
    Course,
    describe_speech,
    read_in_turn,
    train_network,
)
from cochsep.learning.voices import Excerpt
from cochsep.network.cues import Cues
from cochsep.network.network import Network, NetworkOutput
from cochsep.settings import ModelSettings
from cochsep.store.folder import Folder
from cochsep.tasks.stops.examples import LabelledScene, LabelledScenes, NoisyBatch, NoisyPool
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.stops.target import RELEASE_MANNERS


def network_loss(output: NetworkOutput, truth: NoisyBatch) -> dict[str, Tensor]:
    """Teach pitch, onsets and manners, and per unit: voiced speech's share, and who leads."""
    speech, noise = truth.audio.energy.mT.unbind(1)
    total = speech + noise
    # Each mixture counts alike, and its units by level, since the scores are energies.
    weight = (total / total.mean((1, 2), keepdim=True).clamp_min(1e-20)).sqrt()
    near_pitch = F.max_pool1d((truth.audio.pitch_hz > 0).float(), 3, 1, 1).mT
    voiced = weighted_loss(output.dominance[..., 0], near_pitch * speech / (total + 1e-12), weight)
    in_release = F.max_pool1d((truth.manner < RELEASE_MANNERS.stop).float()[:, None], 5, 1, 2).mT
    leads = weighted_loss(
        output.dominance[..., 1], (speech > noise).float(), weight * (in_release + 0.03)
    )
    onset = F.binary_cross_entropy_with_logits(output.events[..., 0], truth.onset)
    manner = F.cross_entropy(output.events[..., 1:].flatten(0, 1), truth.manner.flatten())
    pitch = 0.3 * pitch_loss(output, truth.audio.pitch_hz)
    return {"pitch": pitch, "voiced": voiced, "leads": leads, "onset": 10 * onset, "manner": manner}


def _read(
    utterances: Sequence[Utterance], minutes: int
) -> tuple[dict[str, list[Tensor]], dict[str, list[Sequence[Phone]]]]:
    corpus: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        corpus.setdefault(utterance.speaker, []).append(utterance)
    speech = read_in_turn(corpus, lambda utterance: utterance.read()[0], minutes)
    return speech, {s: [one.read()[1] for one in corpus[s][: len(speech[s])]] for s in speech}


def train_on_voices(
    network: Network,
    bank: GammatoneBank,
    utterances: Sequence[Utterance],
    parts: tuple[Material, Material],
    settings: ModelSettings,
    output: Folder,
) -> dict[str, Any]:
    """Train on dry voices that are prepared once and held in memory, and give the record.

    ``parts`` is what to learn from, and what to watch the training on.
    """
    kept, held = ([one for one in utterances if one.speaker in part.speech] for part in parts)
    (speech, phones), noises = _read(kept, settings.network.minutes), parts[0].noises

    def development() -> NoisyPool:
        steps = min(settings.network.steps, 200)  # It sets how many noises are prepared.
        plain = replace(settings, network=replace(settings.network, variants=1, steps=steps))
        voices = _read(held, DEVELOPMENT_MINUTES)
        return NoisyPool(*voices, list(parts[1].noises.values()), bank, plain)

    course = Course[NoisyBatch, NoisyBatch](
        network,
        lambda: NoisyPool(speech, phones, list(noises.values()), bank, settings),
        lambda truth: (network.cues(Periphery(bank, truth.audio.waveform)), truth),
        network_loss,
        (settings.task, settings.bank, speech, phones, list(noises.values())),
        development,
    )
    train_network(course, settings.network, settings.seed, output)
    return describe_speech(speech) | describe_noises(noises)


def train_on_scenes(
    network: Network,
    bank: GammatoneBank,
    utterances: Sequence[Utterance],
    parts: tuple[Material, Material],
    settings: StopsSettings,
    output: Folder,
) -> dict[str, Any]:
    """Do the same on scenes, which have rooms and band limits, and are read from disk as needed."""
    labelled = {one.audio: one for one in utterances}
    kept, held = (part.only(labelled) for part in parts)
    scenes = kept.scenes(settings.scenes, settings.network.minutes)
    held_out = held.scenes(settings.scenes, DEVELOPMENT_MINUTES)

    def prepare(scene: LabelledScene) -> tuple[Cues, NoisyBatch]:
        audio = Excerpt(scene.sources.sum(1), bank.cochleagram(scene.sources), scene.pitch_hz)
        truth = NoisyBatch(audio, scene.manner, scene.onset)
        return network.cues(Periphery(bank, audio.waveform)), truth

    labels = [one.labels for one in utterances]
    course = Course[LabelledScene, NoisyBatch](
        network,
        lambda: LabelledScenes(scenes, labelled),
        prepare,
        network_loss,
        (settings.task, settings.bank, scenes.material, held_out.material, labels),
        lambda: LabelledScenes(held_out, labelled),
    )
    train_network(course, settings.network, settings.seed, output)
    return kept.describe()
