"""Two-talker test mixtures, and the scores of unvoiced speech on them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import ideal_binary_mask
from cochsep.corpora.demo import CLIPS, TWO_VOICES, two_voices
from cochsep.corpora.mixing import Mixture, MixturePlan
from cochsep.corpora.premixed import write_premixed as write_mixtures
from cochsep.corpora.sources import talker_mixtures as mixtures
from cochsep.errors import CorpusError
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.runtime.compute import true_float32
from cochsep.runtime.gpu_server import GpuServer
from cochsep.scoring.estimates import Estimates
from cochsep.svm.bank import SvmBank
from cochsep.svm.thresholds import graded_mask
from cochsep.tasks import scorer
from cochsep.tasks.interface import Demo
from cochsep.tasks.unvoiced.batched import over_mixtures
from cochsep.tasks.unvoiced.cached import (
    CachedMixture,
    FeatureStore,
    PitchSource,
    source_pitch,
    tracked_pitch,
)
from cochsep.tasks.unvoiced.measures import (
    Measure,
    MixtureScore,
    Truth,
    as_row,
    channel_counts,
    find_truth,
    summarise,
)
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.report import draw_channel_scores, draw_snr, tables
from cochsep.tasks.unvoiced.settings import Data
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask

__all__ = ["Scorer", "as_row", "demo", "draw", "mixtures", "summarise", "tables", "write_mixtures"]

_LONGEST_CACHED_S = 20


class Scorer(scorer.Scorer[MixturePlan, MixtureScore]):
    """Scores against the ideal mask, with a model's own pitch unless the keys ask for Praat's."""

    @cached_property
    def _measure(self) -> Measure:
        return Measure(self.bank)

    @property
    def _reference_pitch(self) -> bool:
        return isinstance(self.data, Data) and self.data.reference_pitch

    def of_result(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> MixtureScore:
        """See the base class."""
        truth = find_truth(self.bank, mixture.sources)
        score: MixtureScore = self._measure(plan.id, mixture, truth, result)
        return score

    def read_result(self, plan: MixturePlan, mixture: Mixture, estimates: Estimates) -> Separation:
        """Read a mixture's ``unvoiced`` audio, its ``analysis.npz``, or both.

        Without a stored mask, the mask is 1 where the audio has more energy than the rest.
        """
        analysis, samples = estimates.analysis(plan.id), len(mixture.waveform)
        waveform = estimates.audio(plan.id, "unvoiced", samples)
        sources = {} if waveform is None else {"unvoiced": waveform}
        if analysis is not None:
            mask, pitch_hz = analysis.mask("unvoiced", self.bank, samples), analysis.pitch(samples)
        elif waveform is not None:
            parts = torch.stack([waveform, mixture.waveform - waveform]).to(self.bank.taps.device)
            mask, pitch_hz = ideal_binary_mask(*self.bank.cochleagram(parts)), torch.empty(0)
        else:
            raise CorpusError(f"{estimates.folder}: has no estimate for mixture {plan.id}.")
        return Separation(sources, {"unvoiced": mask}, {"unvoiced": self.bank.center_hz}, pitch_hz)

    def truth(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> Separation:
        """See the base class."""
        return self._measure.ideal(mixture, find_truth(self.bank, mixture.sources))

    def given_pitch(self, mixtures: Sequence[Mixture]) -> list[Tensor] | None:
        """See the base class."""
        if not self._reference_pitch:
            return None
        return [find_truth(self.bank, mixture.sources).pitch_hz for mixture in mixtures]

    @torch.no_grad()
    def of_model(self, model: Model) -> list[MixtureScore]:
        """Give what the base class gives, computing only the pitch and features that are new.

        The cache analyses a mixture in one piece, so long ones are separated in chunks. A GPU
        computes features faster than the cache would read them.
        """
        if self.cache is None or model.device.type != "cpu":
            return super().of_model(model)
        assert isinstance(model, UnvoicedModel)
        store, scores = FeatureStore(model.analyser, self.cache, praat=True), {}
        source = source_pitch() if self._reference_pitch else tracked_pitch(model.analyser)
        for index, mixture in store.each(self.plans, "Scoring"):
            if len(mixture.audio.waveform) > _LONGEST_CACHED_S * SAMPLE_RATE:
                scores[index] = self.of_result(*next(self.cases(model, [mixture.plan])))
            else:
                scores[index] = score_cached(self._measure, model.svms, mixture, source)
        return [scores[index] for index in range(len(self.plans))]


@torch.no_grad()
def score_bank(
    store: FeatureStore, svms: SvmBank, plans: Sequence[MixturePlan], source: PitchSource
) -> list[MixtureScore]:
    """Score SVMs and their thresholds on the store's features, with the pitch from ``source``."""

    def set_up(server: GpuServer | None) -> Callable[[CachedMixture], MixtureScore]:
        bank = (
            GammatoneBank(**asdict(store.analyser.bank.settings)) if server else store.analyser.bank
        )
        return partial(
            score_cached, Measure(bank), server.proxy(svms) if server else svms, source=source
        )

    return over_mixtures(store, plans, source, "Scoring", set_up)


def score_cached(
    measure: Measure, svms: SvmBank, mixture: CachedMixture, source: PitchSource
) -> MixtureScore:
    """Score SVMs and their thresholds on one mixture of a store."""
    device, track = mixture.store.device, mixture.pitch(source)
    mask = torch.zeros(mixture.truth.mask.shape, device=device)
    margins = mixture.decisions(svms, source) - svms.threshold[:, None]
    levels = mixture.store.analyser.settings.mask_levels
    mask[:, track.frames.to(device)] = graded_mask(margins, svms.threshold, levels)
    return score_mask(measure, mixture, mask, track.pitch_hz)


def score_mask(
    measure: Measure, mixture: CachedMixture, mask: Tensor, pitch_hz: Tensor
) -> MixtureScore:
    """Resynthesise a mask as a model would, and score it."""
    device = mixture.store.device
    mask, truth = mask.to(device).float(), Truth(*(part.to(device) for part in mixture.truth))
    with true_float32(device):
        waveform = measure.resynthesis(mixture.frontend.periphery.centred[0], mask)
    result = Separation({"unvoiced": waveform}, {"unvoiced": mask}, pitch_hz=pitch_hz)
    score: MixtureScore = measure(mixture.plan.id, mixture.audio, truth, result)
    return score


def demo(bank: GammatoneBank, seed: int) -> Demo:
    """Mix the two bundled voices. Their pitch is stored, so that the demo needs no Praat."""
    mixture, device = two_voices(), bank.taps.device
    pitch_hz = torch.tensor(json.loads((CLIPS / "pitch_hz.json").read_bytes()), device=device)
    mask = ideal_unvoiced_mask(bank.cochleagram(mixture.sources.to(device)), pitch_hz)
    measure, truth = Measure(bank), Truth(pitch_hz, mask)
    score = partial(measure, "demo", mixture, truth)
    return Demo(TWO_VOICES, mixture, score, lambda _: measure.ideal(mixture, truth))


def draw(folder: Path, scores: Sequence[MixtureScore], bank: GammatoneBank) -> None:
    """Draw ``channels.png`` and ``snr.png``."""
    draw_channel_scores(folder / "channels.png", bank.center_hz, channel_counts(scores))
    before, after = [s.input_snr_db for s in scores], [s.output_snr_db for s in scores]
    draw_snr(folder / "snr.png", before, after)
