"""The auditory network's loss and training for ``task=stops``."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noisy import Utterance, phones_of
from cochsep.formats.labels import Phone
from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.learner import Learner, Lesson
from cochsep.learning.losses import pitch_loss, weighted_loss
from cochsep.network.cues import Cues
from cochsep.network.network import NetworkOutput
from cochsep.scenes.excerpt import Excerpt
from cochsep.scenes.rendering import render
from cochsep.scenes.training_data import Split
from cochsep.tasks.speech.manners import RELEASE_MANNERS
from cochsep.tasks.stops.examples import LabelledScene, LabelledScenes, NoisyBatch
from cochsep.tasks.stops.model import NetworkModel


def network_loss(output: NetworkOutput, truth: NoisyBatch) -> dict[str, Tensor]:
    """Give the losses for pitch, onsets and manners, and two for each unit.

    ``voiced`` is for the voiced speech's share of the unit. ``leads`` is for whether the speech is
    stronger than the noise, and counts mostly in releases.
    """
    speech, noise = truth.audio.energy.mT.unbind(1)
    total = speech + noise
    # Mixtures count equally. Within one, loud units count more, as they do in the scores.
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


def train_own_network(
    model: NetworkModel,
    utterances: Sequence[Utterance],
    split: Split,
    learner: Learner,
    score: DevelopmentScore,
    corpus_check: CorpusCheck,
) -> None:
    """Train the network on scenes. ``split`` must hold only labelled speech."""
    network, bank, settings = model.network, model.bank, model.settings
    labelled = {one.audio: one for one in utterances}

    def prepare(drawn: LabelledScene) -> tuple[Cues, NoisyBatch]:
        scene = render(drawn.spec)
        energy = bank.cochleagram(torch.stack([scene.talkers[:, 0], scene.noise], 1))
        audio = Excerpt(scene.mixture, energy, drawn.spec.pitch_hz)
        truth = NoisyBatch(audio, drawn.manner, drawn.onset)
        return network.cues(Periphery(bank, audio.waveform)), truth

    def phones(clip: Clip) -> list[Phone]:
        return phones_of(labelled[clip], corpus_check)

    lesson = Lesson(
        *split.scenes(settings.scenes, settings.network.minutes, pitched=True),
        prepare,
        network_loss,
        (settings.bank, [one.labels for one in utterances]),
        lambda scenes: LabelledScenes(scenes, phones),
    )
    learner.train("network", network, settings.network, lesson, score)
