"""Labelled speech in noise, and the scores of detected stops and recovered speech on it."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.clean_noisy import clean_folders
from cochsep.corpora.corpus import audio_files
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import Mixture, mix
from cochsep.corpora.noises import synthetic_noises
from cochsep.corpora.noisy import (
    NoisyPlan,
    Utterance,
    plan_noisy,
    read_labelled_corpus,
    read_noisy_premixed,
    read_stops,
)
from cochsep.corpora.premixed import write_premixed
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import CorpusError
from cochsep.formats.labels import LABEL_SUFFIXES, Phone, stops_of, write_phn
from cochsep.inference.separation import Separation
from cochsep.scoring.estimates import Estimates
from cochsep.store.folder import Folder
from cochsep.tasks import scorer
from cochsep.tasks.interface import Demo
from cochsep.tasks.stops.measures import Measure, MixtureScore, as_row, ideal_result, summarise
from cochsep.tasks.stops.report import draw_by_local_snr, tables
from cochsep.tasks.stops.settings import Data

__all__ = ["Scorer", "as_row", "demo", "draw", "mixtures", "summarise", "tables", "write_mixtures"]

_log = logging.getLogger(__name__)


def scored_as(data: Data) -> str:
    """Without any phone labels, only the speech can be scored, as ``task=speech`` scores it."""
    if data.labels is not None or data.tier is not None:
        return "stops"
    places = data.roots if data.mixtures is None else clean_folders(data.mixtures)
    if not places or any(any(audio_files(place, LABEL_SUFFIXES)) for place in places):
        return "stops"
    _log.warning("No .phn or .TextGrid file was found, so stops are not scored. Speech is.")
    return "speech"


def mixtures(data: Data, corpus_check: CorpusCheck) -> Sequence[NoisyPlan]:
    """Plan mixtures of labelled speech and noise, or list the stored ones."""
    if data.mixtures is not None:
        return read_noisy_premixed(data.mixtures, corpus_check, data.tier)
    around = Surroundings.of(data, corpus_check)
    utterances = read_labelled_corpus(
        data.roots, data.labels, data.speaker_level, corpus_check, data.tier
    )
    return plan_noisy(utterances, around.noises, data.mixing, data.seed, [*around.rooms.values()])


def write_mixtures(folder: Folder, plans: Sequence[NoisyPlan]) -> None:
    """Store mixtures, with the speech's labels beside it."""
    phones = [plan.utterance.read()[1] for plan in plans]
    write_premixed(folder, plans, "mix")
    with folder.writing() as new:
        for plan, labels in zip(plans, phones, strict=True):
            write_phn(new / "s1" / f"{plan.id}.phn", labels, SAMPLE_RATE)


class Scorer(scorer.Scorer[NoisyPlan, MixtureScore]):
    """Scores against each utterance's labelled stops."""

    _first_files: tuple[str, list[str]] | None = None

    @cached_property
    def _stops(self) -> dict[Utterance, list[Phone]]:
        return read_stops(plan.utterance for plan in self.plans)

    @cached_property
    def _measures(self) -> Callable[[int, float, float], Measure]:
        return cache(lambda *bank: Measure(GammatoneBank(*bank).to(self.bank.taps.device)))

    def _measure_on(self, center_hz: Tensor) -> Measure:
        """Give the measure on a result's own bank, which for another system may not be ours."""
        hz = center_hz.flatten().tolist() or [0.0]
        return self._measures(len(hz), round(hz[0], 2), round(hz[-1], 2))

    def of_result(self, plan: NoisyPlan, mixture: Mixture, result: Separation) -> MixtureScore:
        """See the base class."""
        measure = self._measure_on(result.center_hz["stops"])
        truth = measure.truth(mixture, self._stops[plan.utterance])
        score: MixtureScore = measure(plan.id, truth, result)
        return score

    def read_result(self, plan: NoisyPlan, mixture: Mixture, estimates: Estimates) -> Separation:
        """Read a mixture's ``analysis.npz``, and its ``speech`` audio if it has any."""
        analysis, samples = estimates.analysis(plan.id), len(mixture.waveform)
        if analysis is None:
            raise CorpusError(f"{estimates.folder}: has no {plan.id}/analysis.npz.")
        center_hz = analysis.require("center_hz_stops")
        bank = self._measure_on(center_hz).bank
        speech = estimates.audio(plan.id, "speech", samples)
        masks = ["stops", *["voiced"] * ("mask_voiced" in analysis.arrays)]
        events = ["stop", *["candidate"] * ("candidate_times_s" in analysis.arrays)]
        result = Separation(
            {} if speech is None else {"speech": speech},
            {name: analysis.mask(name, bank, samples) for name in masks},
            dict.fromkeys(masks, center_hz),
            event_times_s={n: analysis.require(f"{n}_times_s").flatten() for n in events},
        )
        # All mixtures need the same outputs, or the means would be over different ones.
        given = [*result.sources, *masks, *events]
        first, expected = self._first_files = self._first_files or (plan.id, given)
        if given != expected:
            raise CorpusError(
                f"{estimates.folder}: {first} and {plan.id} differ in whether they have speech "
                "audio, mask_voiced or candidate_times_s. Give each for all mixtures, or for none."
            )
        return result

    def truth(self, plan: NoisyPlan, mixture: Mixture, result: Separation) -> Separation:
        """See the base class."""
        measure = self._measure_on(result.center_hz["stops"])
        truth = measure.truth(mixture, self._stops[plan.utterance])
        return scorer.with_true_pitch(ideal_result(truth))

    def references(
        self, plan: NoisyPlan, mixture: Mixture, result: Separation
    ) -> dict[str, Tensor]:
        """See the base class."""
        return {"speech": mixture.sources[0]}


def demo(bank: GammatoneBank, seed: int) -> Demo:
    """Add pink noise to a bundled voice, lightly enough for the 2003 method to find stops too."""
    speech, phones = Utterance("demo", CLIPS / "talker1.flac", CLIPS / "talker1.phn").read()
    mixture, measure = mix(speech, synthetic_noises(seed)["pink"], 20.0), Measure(bank)
    truth = measure.truth(mixture, stops_of(phones))
    title = "A synthetic voice in pink noise at 20 dB, against model-labelled stops"
    return Demo(title, mixture, partial(measure, "demo", truth), lambda _: ideal_result(truth))


def draw(folder: Path, scores: Sequence[MixtureScore], bank: GammatoneBank) -> None:
    """Draw ``local_snr.png``."""
    rows = summarise(scores)["by_local_snr"]
    draw_by_local_snr(folder / "local_snr.png", {"estimate": rows}, ("e_m", "p_el_per_stop"))
