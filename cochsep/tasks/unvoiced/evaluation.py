"""Score a model, or another system's files, on a set of mixtures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import ideal_binary_mask
from cochsep.compute import true_float32
from cochsep.corpora.mixing import MixturePlan
from cochsep.errors import CorpusError
from cochsep.inference.chunks import in_groups
from cochsep.progress import progress
from cochsep.scoring.estimates import Estimates
from cochsep.separator import Separator
from cochsep.store.cache import Cache
from cochsep.store.files import write_csv, write_scores_json
from cochsep.svm.bank import SvmBank
from cochsep.svm.thresholds import graded_mask
from cochsep.tasks.unvoiced.cached import (
    CachedMixture,
    FeatureStore,
    PitchSource,
    praat_pitch,
    tracked_pitch,
)
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.scoring import (
    Guess,
    MixtureScore,
    Scorer,
    Truth,
    as_row,
    channel_counts,
    find_truth,
    summarise,
)

_LONGEST_CACHED_S = 20


def score_model(
    separator: Separator, plans: Sequence[MixturePlan], *, reference_pitch: bool = False
) -> list[MixtureScore]:
    """Separate and score each mixture, with the model's own pitch unless asked for Praat's."""
    scorer = Scorer(separator.model.bank)

    def scores() -> Iterator[MixtureScore]:
        for group in in_groups(plans):
            mixtures = [plan.load() for plan in group]
            truths = [find_truth(scorer.bank, mixture.sources) for mixture in mixtures]
            given = [truth.pitch_hz for truth in truths] if reference_pitch else None
            results = separator.each([m.waveform for m in mixtures], SAMPLE_RATE, pitch_hz=given)
            for plan, mixture, truth, result in zip(group, mixtures, truths, results, strict=True):
                guess = Guess(result.masks["unvoiced"], result.sources["unvoiced"], result.pitch_hz)
                yield scorer(plan.id, mixture, truth, guess)

    return list(progress(scores(), "Scoring", len(plans)))


@torch.no_grad()
def score_bank(
    store: FeatureStore, svms: SvmBank, plans: Sequence[MixturePlan], source: PitchSource
) -> list[MixtureScore]:
    """Score SVMs and their thresholds on the store's features, with the pitch from ``source``."""
    scorer = Scorer(store.analyser.bank)
    scores = {
        index: score_cached(scorer, svms, mixture, source)
        for index, mixture in store.each(plans, "Scoring")
    }
    return [scores[index] for index in range(len(plans))]


def score_cached(
    scorer: Scorer, svms: SvmBank, mixture: CachedMixture, source: PitchSource
) -> MixtureScore:
    """Score SVMs and their thresholds on one mixture of a store."""
    device, track = mixture.store.device, mixture.pitch(source)
    truth = Truth(*(part.to(device) for part in mixture.truth))
    mask, levels = torch.zeros_like(truth.mask).float(), mixture.store.analyser.settings.mask_levels
    margins = svms(mixture.features(source).to(device)) - svms.threshold[:, None]
    mask[:, track.frames.to(device)] = graded_mask(margins, svms.threshold, levels)
    with true_float32(device):
        waveform = scorer.resynthesis(mixture.scene.periphery.centred[0], mask)
    score: MixtureScore = scorer(
        mixture.plan.id, mixture.audio, truth, Guess(mask, waveform, track.pitch_hz)
    )
    return score


@torch.no_grad()
def score_through_cache(
    separator: Separator,
    plans: Sequence[MixturePlan],
    cache: Cache,
    *,
    reference_pitch: bool = False,
) -> list[MixtureScore]:
    """Give what ``score_model`` gives, computing only the pitch and features that are new.

    The cache analyses a mixture in one piece, so long ones go to the separator and its chunks.
    """
    model = separator.model
    assert isinstance(model, UnvoicedModel)
    store, scorer = FeatureStore(model.analyser, cache), Scorer(model.bank)
    source = praat_pitch() if reference_pitch else tracked_pitch(model.analyser)
    scores = {}
    for index, mixture in store.each(plans, "Scoring"):
        if len(mixture.audio.waveform) > _LONGEST_CACHED_S * SAMPLE_RATE:
            (scores[index],) = score_model(
                separator, [mixture.plan], reference_pitch=reference_pitch
            )
        else:
            scores[index] = score_cached(scorer, model.svms, mixture, source)
    return [scores[index] for index in range(len(plans))]


def score_estimates(
    folder: Path, plans: Sequence[MixturePlan], bank: GammatoneBank
) -> list[MixtureScore]:
    """Score each mixture's ``unvoiced`` audio, its ``analysis.npz``, or both.

    Without a stored mask, the mask is 1 where the audio has more energy than the rest.
    """
    estimates, scorer, scores = Estimates(folder), Scorer(bank), []
    for plan in progress(plans, "Scoring"):
        analysis, mixture = estimates.analysis(plan.id), plan.load()
        waveform = estimates.audio(plan.id, "unvoiced", len(mixture.waveform))
        if analysis is not None:
            mask = analysis.mask("unvoiced", bank, len(mixture.waveform))
            guess = Guess(mask, waveform, analysis.pitch(len(mixture.waveform)))
        elif waveform is not None:
            parts = torch.stack([waveform, mixture.waveform - waveform]).to(bank.taps.device)
            guess = Guess(ideal_binary_mask(*bank.cochleagram(parts)), waveform)
        else:
            raise CorpusError(f"{folder}: has no estimate for mixture {plan.id}.")
        scores.append(scorer(plan.id, mixture, find_truth(bank, mixture.sources), guess))
    return scores


def write_scores(
    folder: Path, scores: Sequence[MixtureScore], center_hz: Tensor, record: Mapping[str, Any]
) -> dict[str, Any]:
    """Write ``scores.json`` with ``record``, ``scores.csv`` and the figures; give the summary."""
    from cochsep.scoring.figures import draw_channel_scores, draw_snr  # Slow to import.

    summary = summarise(scores)
    write_csv(folder / "scores.csv", [as_row(score) for score in scores])
    draw_channel_scores(folder / "channels.png", center_hz, channel_counts(scores))
    draw_snr(
        folder / "snr.png", [s.input_snr_db for s in scores], [s.output_snr_db for s in scores]
    )
    write_scores_json(folder, summary | dict(record))
    return summary
