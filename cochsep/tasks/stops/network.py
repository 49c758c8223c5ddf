"""What the network learns for the stops task."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noisy import Utterance, phones_of
from cochsep.formats.labels import Phone
from cochsep.learning.losses import pitch_loss, weighted_loss
from cochsep.learning.trainer import TrainingSpec, train_network
from cochsep.network.cues import Cues
from cochsep.network.network import Network, NetworkOutput
from cochsep.scenes.excerpt import Excerpt
from cochsep.scenes.rendering import render
from cochsep.scenes.training_data import Split
from cochsep.tasks.interface import Workspace
from cochsep.tasks.speech.manners import RELEASE_MANNERS
from cochsep.tasks.stops.examples import LabelledScene, LabelledScenes, NoisyBatch
from cochsep.tasks.stops.settings import StopsSettings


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


def train_own_network(
    network: Network,
    bank: GammatoneBank,
    utterances: Sequence[Utterance],
    split: Split,
    settings: StopsSettings,
    seed: int,
    workspace: Workspace,
) -> dict[str, Any]:
    """Train on scenes of the labelled speech, and give the record."""
    labelled = {one.audio: one for one in utterances}
    split = Split(*(part.only(labelled) for part in split))
    scenes, held_out = split.scenes(settings.scenes, settings.network.minutes, pitched=True)

    def prepare(drawn: LabelledScene) -> tuple[Cues, NoisyBatch]:
        scene = render(drawn.spec)
        energy = bank.cochleagram(torch.stack([scene.talkers[:, 0], scene.noise], 1))
        audio = Excerpt(scene.mixture, energy, drawn.spec.pitch_hz)
        truth = NoisyBatch(audio, drawn.manner, drawn.onset)
        return network.cues(Periphery(bank, audio.waveform)), truth

    def phones(clip: Clip) -> list[Phone]:
        return phones_of(labelled[clip], workspace.corpus_check)

    labels = [one.labels for one in utterances]
    spec = TrainingSpec[LabelledScene, NoisyBatch](
        network,
        lambda device: LabelledScenes(scenes.loaded(device), phones),
        prepare,
        network_loss,
        (settings.task, settings.bank, scenes.depends_on, held_out.depends_on, labels),
        lambda: LabelledScenes(held_out, phones),
    )
    train_network(spec, settings.network, seed, workspace.folder)
    return split.kept.describe()
