"""Score a model, or another system's files, on two-talker mixtures."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import MixturePlan
from cochsep.errors import CorpusError
from cochsep.inference.chunks import in_groups
from cochsep.progress import progress
from cochsep.scoring.estimates import Estimates
from cochsep.separator import Separation, Separator
from cochsep.store.files import write_csv, write_scores_json
from cochsep.tasks.talkers.following import TALKERS
from cochsep.tasks.talkers.scoring import PAIRS, Guess, MixtureScore, Scorer, as_row, summarise


def tracks_of(result: Separation) -> Guess:
    """Take what is scored from one recording's result."""
    tracks, masks = (
        torch.stack([part[n] for n in TALKERS]) for part in (result.sources, result.masks)
    )
    return Guess(tracks, masks, result.pitch_hz)


def _pair(plan: MixturePlan, sexes: Mapping[str, str]) -> str:
    same, different, unknown = PAIRS
    if not plan.speakers or not all(speaker in sexes for speaker in plan.speakers):
        return unknown
    return same if len({sexes[speaker] for speaker in plan.speakers}) == 1 else different


def score_model(
    separator: Separator, plans: Sequence[MixturePlan], sexes: Mapping[str, str]
) -> list[MixtureScore]:
    """Separate and score each mixture."""
    scorer = Scorer(separator.model.bank)

    def scores() -> Iterator[MixtureScore]:
        for group in in_groups(plans):
            mixtures = [plan.load() for plan in group]
            results = separator.each([mixture.waveform for mixture in mixtures], SAMPLE_RATE)
            for plan, mixture, result in zip(group, mixtures, results, strict=True):
                yield scorer(plan.id, _pair(plan, sexes), mixture, tracks_of(result))

    return list(progress(scores(), "Scoring", len(plans)))


def score_estimates(
    folder: Path, plans: Sequence[MixturePlan], bank: GammatoneBank, sexes: Mapping[str, str]
) -> list[MixtureScore]:
    """Score each mixture's two tracks, with its ``analysis.npz`` if it has one."""
    estimates, scorer, scores = Estimates(folder), Scorer(bank), []
    for plan in progress(plans, "Scoring"):
        mixture, analysis = plan.load(), estimates.analysis(plan.id)
        samples = len(mixture.waveform)
        found = [
            estimates.audio(plan.id, name, samples, only=False) for name in (*TALKERS, "s1", "s2")
        ]
        tracks = [track for track in found if track is not None][:2]
        if len(tracks) < 2:
            raise CorpusError(f"{folder}: needs talker1 and talker2, or s1 and s2, for {plan.id}.")
        guess = Guess(torch.stack(tracks))
        if analysis is not None and f"mask_{TALKERS[0]}" in analysis.arrays:
            masks = torch.stack([analysis.mask(name, bank, samples) for name in TALKERS])
            guess = Guess(guess.tracks, masks, analysis.pitch(samples))
        scores.append(scorer(plan.id, _pair(plan, sexes), mixture, guess))
    return scores


def write_scores(
    folder: Path, scores: Sequence[MixtureScore], record: Mapping[str, Any]
) -> dict[str, Any]:
    """Write ``scores.json`` with ``record``, ``scores.csv`` and a figure; give the summary."""
    from cochsep.scoring.figures import draw_improvements  # Slow to import.

    summary, rows = summarise(scores), [as_row(score) for score in scores]
    write_csv(folder / "scores.csv", rows)
    draw_improvements(folder / "si_snri.png", rows)
    write_scores_json(folder, summary | dict(record))
    return summary
