"""The auditory network's loss and training for ``task=unvoiced``, and its held-out speakers."""

import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.partition import shuffled, speakers_needed
from cochsep.errors import CorpusError
from cochsep.learning.learner import Learner, Lesson
from cochsep.learning.losses import pitch_loss
from cochsep.network.cues import Cues
from cochsep.network.network import NetworkOutput
from cochsep.scenes.excerpt import Excerpt
from cochsep.scenes.rendering import SceneSpec, render
from cochsep.scenes.training_data import Split
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask, one_pitch_frames


def network_loss(output: NetworkOutput, truth: Excerpt) -> dict[str, Tensor]:
    """Give the losses of the pitch and of two masks: for one-pitch frames, and for all frames."""
    ideal = ideal_unvoiced_mask(truth.energy, truth.pitch_hz).mT.float()
    given_one, overall = F.binary_cross_entropy_with_logits(
        output.dominance, ideal[..., None].expand_as(output.dominance), reduction="none"
    ).unbind(-1)
    one = one_pitch_frames(truth.pitch_hz).float()
    accuracy = (given_one.mean(-1) * one).sum() / one.sum().clamp_min(1)
    # Output SNR is decided by the few strong units, so the second view weighs units by level.
    energy = truth.energy.sum(1).mT
    weight = (energy / energy.mean((1, 2), keepdim=True).clamp_min(1e-20)) ** 0.4
    snr = (overall * weight).sum() / weight.sum().clamp_min(1e-12)
    return {"pitch": pitch_loss(output, truth.pitch_hz), "units": 2 * accuracy, "energy": 4 * snr}


def held_out_speakers(corpus: Corpus, settings: UnvoicedSettings) -> list[str]:
    """Choose the speakers whom the network does not hear, and on whom the SVMs are fitted."""
    reserve = speakers_needed(settings.svm.folds_used)
    count = max(reserve, round(settings.network.held_out_share * len(corpus)))
    if len(corpus) < count + 2:
        raise CorpusError(f"network.train=true needs {count + 2} speakers, and has {len(corpus)}.")
    return shuffled(corpus, settings.seed, "network")[:count]


def train_own_network(analyser: Analyser, split: Split, learner: Learner) -> None:
    """Train the network from the weights that it has."""
    network, bank, settings = analyser.network, analyser.bank, analyser.settings
    assert network is not None
    scenes = split.scenes(settings.scenes, settings.network.minutes, 2, pitched=True)

    def prepare(spec: SceneSpec) -> tuple[Cues, Excerpt]:
        scene = render(spec)
        truth = Excerpt(scene.mixture, bank.cochleagram(scene.talkers), spec.pitch_hz)
        return network.cues(Periphery(bank, truth.waveform)), truth

    lesson = Lesson(*scenes, prepare, network_loss, settings.bank)
    learner.train("network", network, settings.network, lesson)
