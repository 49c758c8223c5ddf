"""Two-talker test mixtures, and the scores of two tracks on them."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.demo import TWO_VOICES, two_voices
from cochsep.corpora.mixing import Mixture, MixturePlan, speakers_of
from cochsep.corpora.premixed import write_premixed as write_mixtures
from cochsep.corpora.sexes import read_sexes
from cochsep.corpora.sources import talker_mixtures as mixtures
from cochsep.errors import CorpusError
from cochsep.inference.separation import Separation
from cochsep.scoring.estimates import Estimates
from cochsep.tasks import scorer
from cochsep.tasks.interface import Demo
from cochsep.tasks.talkers.chunk_alignment import TALKERS
from cochsep.tasks.talkers.measures import (
    PAIRS,
    Measure,
    MixtureScore,
    as_row,
    matched_sources,
    summarise,
)
from cochsep.tasks.talkers.report import draw_improvements, tables
from cochsep.tasks.talkers.settings import Data

__all__ = ["Scorer", "as_row", "demo", "draw", "mixtures", "summarise", "tables", "write_mixtures"]

_log = logging.getLogger(__name__)


class Scorer(scorer.Scorer[MixturePlan, MixtureScore]):
    """Scores tracks in the order that fits better, and reports same-sex pairs separately."""

    @cached_property
    def _measure(self) -> Measure:
        return Measure(self.bank)

    @cached_property
    def _sexes(self) -> dict[str, str]:
        if not isinstance(data := self.data, Data):
            return {}
        speakers, roots = speakers_of(self.plans), [data.mixtures] if data.mixtures else data.roots
        sexes = read_sexes(speakers, roots, data.speakers)
        if not sexes.keys() >= set(speakers):
            _log.info("To score same-sex and different-sex pairs apart, give a table as speakers=.")
        return sexes

    def of_result(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> MixtureScore:
        """See the base class."""
        (same, different, unknown), sexes = PAIRS, {self._sexes.get(s) for s in plan.speakers}
        pair = unknown if not sexes or None in sexes else same if len(sexes) == 1 else different
        score: MixtureScore = self._measure(plan.id, pair, mixture, result)
        return score

    def read_result(self, plan: MixturePlan, mixture: Mixture, estimates: Estimates) -> Separation:
        """Read a mixture's two tracks, with its ``analysis.npz`` if it has one."""
        analysis, samples = estimates.analysis(plan.id), len(mixture.waveform)
        found = [estimates.audio(plan.id, n, samples, only=False) for n in (*TALKERS, "s1", "s2")]
        tracks = dict(zip(TALKERS, (track for track in found if track is not None), strict=False))
        if len(tracks) < 2:
            raise CorpusError(
                f"{estimates.folder}: needs talker1 and talker2, or s1 and s2, for {plan.id}."
            )
        if analysis is None or f"mask_{TALKERS[0]}" not in analysis.arrays:
            return Separation(tracks)
        masks = {name: analysis.mask(name, self.bank, samples) for name in TALKERS}
        center_hz = dict.fromkeys(TALKERS, self.bank.center_hz)
        return Separation(tracks, masks, center_hz, analysis.pitch(samples))

    def truth(self, plan: MixturePlan, mixture: Mixture, result: Separation) -> Separation:
        """See the base class."""
        return scorer.with_true_pitch(self._measure.ideal(mixture, result))

    def references(
        self, plan: MixturePlan, mixture: Mixture, result: Separation
    ) -> dict[str, Tensor]:
        """See the base class."""
        return matched_sources(mixture, result)


def demo(bank: GammatoneBank, seed: int) -> Demo:
    """Mix the two bundled voices."""
    mixture, measure = two_voices(), Measure(bank)
    score = partial(measure, "demo", "unknown", mixture)
    return Demo(TWO_VOICES, mixture, score, partial(measure.ideal, mixture))


def draw(folder: Path, scores: Sequence[MixtureScore], bank: GammatoneBank) -> None:
    """Draw ``si_snri.png``."""
    draw_improvements(folder / "si_snri.png", [as_row(score) for score in scores])
