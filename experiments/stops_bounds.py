"""How many stops the paper's three features must miss, if they are held to the paper's E_F.

This is for ``stops_paper.py``. Two classifiers rank the test mixtures' candidates: the paper's, and
boosted trees that learn from the other test speakers in the same noises. Each is given the best
threshold for each SNR, chosen on the test mixtures themselves, so the figures are optimistic.
"""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.scoring.metrics import MATCH_S
from cochsep.tasks.stops.measures import from_interference


class Described(NamedTuple):
    """One mixture's candidates."""

    speaker: str
    snr_db: float
    features: np.ndarray
    """k_S, k_I and k_D, ``(candidates, 3)``."""
    log_odds: np.ndarray
    near: np.ndarray
    """Boolean ``(stops, candidates)``: within 25 ms of each other."""
    interference: np.ndarray


def describe(model, heard, mixture, plan) -> Described:
    """Find a mixture's candidates, and say what caused each."""
    _, channels, position, features = model.candidates(heard.waveform, heard.hearing)
    found, starts_s = channels > 0, [stop.start_s for stop in heard.stops]
    times_s = (position[found] / SAMPLE_RATE).numpy()
    three = model.classifier.match(features.spectrum), features.intensity_db, features.decay
    return Described(
        plan.utterance.speaker,
        plan.snr_db,
        torch.stack(three, -1)[found].clamp_min(-99).numpy(),
        model.classifier(features)[found].numpy(),
        np.abs(times_s - np.array(starts_s)[:, None]) <= MATCH_S,
        np.array(from_interference(mixture, starts_s, times_s.tolist()), dtype=bool),
    )


def _ranked_by_trees(mixtures: list[Described]) -> list[Described]:
    """Replace each speaker's odds by those of trees that learned from the others."""
    ranked, speakers = [], sorted({one.speaker for one in mixtures})
    for speaker in speakers if len(speakers) > 1 else ():
        others = [one for one in mixtures if one.speaker != speaker]
        is_stop = np.concatenate([one.near.any(0) for one in others])
        used = is_stop | np.concatenate([one.interference for one in others])
        trees = HistGradientBoostingClassifier(max_depth=3, random_state=0)
        trees.fit(np.concatenate([one.features for one in others])[used], is_stop[used])
        ranked += [
            one._replace(log_odds=trees.decision_function(one.features))
            if len(one.features)
            else one
            for one in mixtures
            if one.speaker == speaker
        ]
    return ranked


def _missed(mixtures: list[Described], e_f: float) -> float | None:
    """Give E_M at the lowest threshold that accepts at most ``e_f`` % of the interference."""
    if not mixtures:
        return None
    noise = np.concatenate([one.log_odds[one.interference] for one in mixtures])
    threshold = np.quantile(noise, 1 - e_f / 100, method="higher") if len(noise) else -np.inf
    found = np.concatenate([(one.near & (one.log_odds > threshold)).any(1) for one in mixtures])
    return 100 * float(np.mean(~found))


def missed_within(limits: dict[int, float], mixtures: list[Described]) -> dict[str, dict]:
    """Give each classifier's E_M at each SNR, where ``limits`` gives that SNR's E_F."""
    classifiers = {"Bayes' rule": mixtures, "boosted trees": _ranked_by_trees(mixtures)}
    return {
        name: {
            "by_snr": [
                {"e_m": _missed([one for one in ranked if one.snr_db == snr_db], e_f)}
                for snr_db, e_f in limits.items()
            ]
        }
        for name, ranked in classifiers.items()
    }
