"""Speech in noise, and the scores of denoised speech on it."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.clean_noisy import read_pairs
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import Mixture, MixturePlan, mix
from cochsep.corpora.noises import synthetic_noises
from cochsep.corpora.noisy import plan_noisy, utterances_of
from cochsep.corpora.premixed import write_premixed
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import CorpusError
from cochsep.formats.audio import read_speech
from cochsep.inference.separation import Separation
from cochsep.scoring.estimates import Estimates
from cochsep.scoring.means import defined_count, defined_mean
from cochsep.scoring.metrics import finite, si_snr_db, stoi
from cochsep.tasks import scorer
from cochsep.tasks.interface import Demo
from cochsep.tasks.speech.report import draw_scores, tables
from cochsep.tasks.speech.settings import Data

__all__ = ["Scorer", "as_row", "demo", "draw", "mixtures", "summarise", "tables", "write_mixtures"]

Row = dict[str, Any]
_SCORES = ("si_snr_db", "stoi")
_COLUMNS = ("si_snri_db", *_SCORES, *(f"mixture_{score}" for score in _SCORES))

write_mixtures = partial(write_premixed, mixed="mix_single")


def mixtures(data: Data, corpus_check: CorpusCheck) -> Sequence[MixturePlan]:
    """Plan mixtures of speech and noise, or list the stored pairs."""
    if data.mixtures is not None:
        return read_pairs(data.mixtures, corpus_check)
    around = Surroundings.of(data, corpus_check)
    corpus = corpus_check.speakers(read_corpus(data.roots, data.speaker_level, least=1), least=1)
    rooms = [*around.rooms.values()]
    return plan_noisy(utterances_of(corpus), around.noises, data.mixing, data.seed, rooms)


def _scores(speech: Tensor, estimate: Tensor) -> Row:
    defined = speech.any()  # Against silence, every estimate would score the same.
    return {
        "si_snr_db": float(si_snr_db(speech, estimate)) if defined else math.nan,
        "stoi": stoi(speech, estimate) if defined else math.nan,
    }


def measure(name: str, mixture: Mixture, result: Separation) -> Row:
    """Score the estimate, and the mixture as it is, against the clean speech."""
    speech = mixture.sources[0]
    after, before = (
        _scores(speech, one) for one in (result.sources["speech"].cpu(), mixture.waveform)
    )
    return {
        "id": name,
        "snr_db": mixture.snr_db,
        "si_snri_db": after["si_snr_db"] - before["si_snr_db"],
        **after,
        **{f"mixture_{key}": value for key, value in before.items()},
    }


class Scorer(scorer.Scorer[MixturePlan, Row]):
    """Scores against the clean speech, which keeps any echoes."""

    def of_result(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> Row:
        """See the base class."""
        return measure(plan.id, mixture, result)

    def truth(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> Separation:
        """See the base class. A model's other sources, such as its stops, have no reference."""
        return Separation({"speech": mixture.sources[0]})

    def read_result(self, plan: MixturePlan, mixture: Mixture, estimates: Estimates) -> Separation:
        """Read a mixture's ``speech`` audio."""
        speech = estimates.audio(plan.id, "speech", len(mixture.waveform))
        if speech is None:
            raise CorpusError(f"{estimates.folder}: has no estimate for mixture {plan.id}.")
        return Separation({"speech": speech})


def as_row(score: Row) -> Row:
    """Give a mixture's row of the CSV."""
    return score | {key: finite(score[key]) for key in _COLUMNS}


def _means(scores: Sequence[Row]) -> Row:
    summary: Row = {"mixtures": len(scores)}
    summary |= {key: finite(defined_mean(one[key] for one in scores)) for key in _COLUMNS}
    for key in _SCORES:
        summary |= defined_count(key.removesuffix("_db"), (one[key] for one in scores))
        worse = sum(one[key] < one[f"mixture_{key}"] for one in scores)
        summary[f"worse_{key.removesuffix('_db')}_percent"] = 100 * worse / len(scores)
    return summary


def summarise(scores: Sequence[Row]) -> Row:
    """Average all mixtures, and those of each SNR to the nearest dB."""
    by_snr = [
        {"snr_db": snr_db} | _means([one for one in scores if round(one["snr_db"]) == snr_db])
        for snr_db in sorted({round(one["snr_db"]) for one in scores}, reverse=True)
    ]
    return _means(scores) | {"by_snr": by_snr}


def demo(bank: GammatoneBank, seed: int) -> Demo:
    """Add pink noise to a bundled voice."""
    mixture = mix(read_speech(CLIPS / "talker1.flac"), synthetic_noises(seed)["pink"], 5.0)
    truth = Separation({"speech": mixture.sources[0]})
    title = "A synthetic voice, 5 dB above pink noise"
    return Demo(title, mixture, partial(measure, "demo", mixture), lambda _: truth)


def draw(folder: Path, scores: Sequence[Row], bank: GammatoneBank) -> None:
    """Draw ``snr.png``."""
    draw_scores(folder / "snr.png", scores)
