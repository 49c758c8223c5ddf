"""What the network learns for the unvoiced task, and from whom."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.partition import shuffled
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import CorpusError
from cochsep.learning.losses import pitch_loss
from cochsep.learning.trainer import (
    DEVELOPMENT_MINUTES,
    Course,
    describe_speech,
    read_in_turn,
    train_network,
)
from cochsep.learning.voices import Excerpt
from cochsep.network.network import NetworkOutput
from cochsep.store.folder import Folder
from cochsep.tasks.unvoiced.examples import VoicePool
from cochsep.tasks.unvoiced.model import Analyser
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask, one_pitch_frames


def network_loss(output: NetworkOutput, truth: Excerpt) -> dict[str, Tensor]:
    """Teach the pitch, and that the unpitched talker leads: given one pitch, and regardless."""
    ideal = ideal_unvoiced_mask(truth.energy, truth.pitch_hz).mT.float()
    given_one, overall = F.binary_cross_entropy_with_logits(
        output.dominance, ideal[..., None].expand_as(output.dominance), reduction="none"
    ).unbind(-1)
    one = one_pitch_frames(truth.pitch_hz).float()
    accuracy = (given_one.mean(-1) * one).sum() / one.sum().clamp_min(1)
    # Output SNR is decided by the few strong units, so the second view weighs units by level.
    weight = truth.energy.sum(1).mT ** 0.4
    snr = (overall * weight).sum() / weight.sum().clamp_min(1e-12)
    return {"pitch": pitch_loss(output, truth.pitch_hz), "units": 2 * accuracy, "energy": 4 * snr}


def train_own_network(
    analyser: Analyser, corpus: Corpus, reserve: int, output: Folder, surroundings: Surroundings
) -> dict[str, Any]:
    """Train on all but the held-out speakers, at least ``reserve`` of them, and give the record."""
    network, bank, settings = analyser.network, analyser.bank, analyser.settings
    assert network is not None
    held_out = max(reserve, round(settings.network.held_out_share * len(corpus)))
    order = shuffled(corpus, settings.seed, "network")
    speakers = sorted(order[held_out:])
    if len(speakers) < 2:
        raise CorpusError(
            f"network.train=true needs {held_out + 2} speakers, and has {len(corpus)}."
        )
    speech = read_in_turn({s: corpus[s] for s in speakers}, read_clip, settings.network.minutes)

    def development() -> VoicePool:
        kept_back = {speaker: corpus[speaker] for speaker in order[:held_out]}
        voices = read_in_turn(kept_back, read_clip, DEVELOPMENT_MINUTES)
        return VoicePool(voices, bank, 1, settings.seed, surroundings)

    course = Course[Excerpt, Excerpt](
        network,
        lambda: VoicePool(speech, bank, settings.network.variants, settings.seed, surroundings),
        lambda truth: (network.cues(Periphery(bank, truth.waveform)), truth),
        network_loss,
        (settings.task, settings.bank, speech, *filter(None, [surroundings])),
        development,
    )
    train_network(course, settings.network, settings.seed, output)
    return describe_speech(speech)
