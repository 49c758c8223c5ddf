"""Score a model, or another system's files, on labelled speech in noise."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.noisy import NoisyPlan, read_stops
from cochsep.errors import CorpusError
from cochsep.inference.chunks import in_groups
from cochsep.progress import progress
from cochsep.scoring.estimates import Estimates
from cochsep.separator import Separation, Separator
from cochsep.store.files import write_csv, write_scores_json
from cochsep.tasks.stops.scoring import Guess, MixtureScore, Scorer, as_row, summarise


def guess_of(result: Separation) -> Guess:
    """Take what is scored from one recording's result."""
    stops_s, candidates_s = (result.event_times_s[name].tolist() for name in ("stop", "candidate"))
    return Guess(
        stops_s,
        result.masks["stops"],
        result.sources["speech"],
        result.masks["voiced"],
        candidates_s,
    )


def score_model(separator: Separator, plans: Sequence[NoisyPlan]) -> list[MixtureScore]:
    """Separate and score each mixture."""
    scorer = Scorer(separator.model.bank)
    stops = read_stops(plan.utterance for plan in plans)

    def scores() -> Iterator[MixtureScore]:
        for group in in_groups(plans):
            mixtures = [plan.load() for plan in group]
            results = separator.each([mixture.waveform for mixture in mixtures], SAMPLE_RATE)
            for plan, mixture, result in zip(group, mixtures, results, strict=True):
                yield scorer(
                    plan.id, scorer.truth(mixture, stops[plan.utterance]), guess_of(result)
                )

    return list(progress(scores(), "Scoring", len(plans)))


def score_estimates(folder: Path, plans: Sequence[NoisyPlan]) -> list[MixtureScore]:
    """Score each mixture's ``analysis.npz`` on its own filterbank, and its ``speech`` audio."""
    estimates, scores = Estimates(folder), []
    stops, first = read_stops(plan.utterance for plan in plans), None
    scorers: dict[tuple[int, float, float], Scorer] = {}
    for plan in progress(plans, "Scoring"):
        analysis, mixture = estimates.analysis(plan.id), plan.load()
        if analysis is None:
            raise CorpusError(f"{folder}: has no {plan.id}/analysis.npz.")
        center_hz, samples = (
            analysis.require("center_hz_stops").flatten().tolist() or [0.0],
            len(mixture.waveform),
        )
        key = (len(center_hz), round(center_hz[0], 2), round(center_hz[-1], 2))
        if key not in scorers:
            scorers[key] = Scorer(GammatoneBank(*key))
        bank, candidates_s = scorers[key].bank, analysis.arrays.get("candidate_times_s")
        guess = Guess(
            stop_times_s=analysis.require("stop_times_s").flatten().tolist(),
            stops_mask=analysis.mask("stops", bank, samples),
            speech=estimates.audio(plan.id, "speech", samples),
            voiced_mask=analysis.mask("voiced", bank, samples)
            if "mask_voiced" in analysis.arrays
            else None,
            candidate_times_s=None if candidates_s is None else candidates_s.flatten().tolist(),
        )
        # Averages over different mixtures could not be compared.
        given = [part is not None for part in guess]
        if given != (first := first or given):
            raise CorpusError(
                f"{folder}: {plans[0].id} and {plan.id} differ in whether they have speech audio, "
                "mask_voiced or candidate_times_s. Give each for all mixtures, or for none."
            )
        truth = scorers[key].truth(mixture, stops[plan.utterance])
        scores.append(scorers[key](plan.id, truth, guess))
    return scores


def write_scores(
    folder: Path, scores: Sequence[MixtureScore], record: Mapping[str, Any]
) -> dict[str, Any]:
    """Write ``scores.json`` with ``record``, ``scores.csv`` and a figure; give the summary."""
    from cochsep.scoring.figures import draw_by_local_snr  # Slow to import.

    summary = summarise(scores)
    write_csv(folder / "scores.csv", [as_row(score) for score in scores])
    draw_by_local_snr(
        folder / "local_snr.png", {"estimate": summary["by_local_snr"]}, ("e_m", "p_el")
    )
    write_scores_json(folder, summary | dict(record))
    return summary
