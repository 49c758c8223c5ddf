"""Fit the 2003 paper's rise time, templates, densities and priors to speech and noises."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, STEP_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.check import LONGEST_S
from cochsep.corpora.noisy import Utterance
from cochsep.corpora.rooms import reverberate
from cochsep.errors import CorpusError
from cochsep.formats.labels import STOPS, Phone, stops_of
from cochsep.runtime.compute import true_float32
from cochsep.runtime.progress import progress
from cochsep.scoring.metrics import MATCH_S
from cochsep.svm.grid_search import evenly_spread
from cochsep.tasks.stops.bayes import BurstFeatures
from cochsep.tasks.stops.onsets import (
    PUBLISHED_RISE_STEPS,
    channel_onsets,
    rise_durations,
)
from cochsep.tasks.stops.paper_model import Hearing, OnsetModel, StopCandidates

TIMED_UTTERANCES = 100
"""The utterances that timing is fitted on. Their tens of thousands of onsets are ample."""

_FEWEST = 10
_EARLY_S = 0.005  # A burst's largest sample may come this long before its label.
_SEARCH_STEPS = (-16, 40)  # A burst's onsets are sought from 10 ms before it to 25 ms after.


class Analysed(NamedTuple):
    """One recording after ``analyse``, as a batch of one, with its labelled stops."""

    waveform: Tensor
    hearing: Hearing
    stops: Sequence[Phone]


def analyse(
    model: OnsetModel, waveform: Tensor, stops: Sequence[Phone], *, voiced: bool
) -> Analysed:
    """Run the stages that do not depend on anything fitted. With ``voiced``, find the pitch too.

    The voiced mask is left empty, since fitting asks only which frames are voiced.
    """
    periphery = Periphery(model.bank, waveform[None].to(model.bank.taps.device))
    audible = periphery.audible_frames
    pitch_hz = torch.zeros_like(audible)
    if voiced:
        pitch_hz = model.segregation.pitch(model.voiced_input(periphery)[1], audible)
    unmarked = torch.zeros_like(audible[:, None])
    hearing = Hearing(model.average_rate(periphery), unmarked, pitch_hz)
    return Analysed(periphery.centred, hearing, stops)


def _first_onsets(
    speech: Iterable[Analysed], rise_steps: int, threshold: float
) -> tuple[Tensor, Tensor]:
    """Give the rise time and the lag of each channel's first onset in each labelled stop."""
    rises, lags = [torch.zeros(0)], [torch.zeros(0)]
    for _, hearing, stops in speech:
        average = hearing.average[0]
        starts = torch.tensor([round(stop.start_s * STEP_RATE) for stop in stops], dtype=torch.long)
        steps = (starts[:, None] + torch.arange(*_SEARCH_STEPS)).clamp(0, average.shape[1] - 1)
        found, first = channel_onsets(average, rise_steps, threshold).cpu()[:, steps].max(-1)
        slope = (starts + _SEARCH_STEPS[0] + first - rise_steps // 2).clamp(0, average.shape[1] - 1)
        rises.append(rise_durations(average).cpu().gather(1, slope)[found].float())
        lags.append((first + _SEARCH_STEPS[0])[found].float())
    if sum(map(len, rises)) < _FEWEST:
        raise CorpusError("Too few p, t, k, b, d or g segments have an onset. Add labelled speech.")
    return torch.cat(rises), torch.cat(lags)


def _gather(features: Sequence[BurstFeatures]) -> BurstFeatures:
    return BurstFeatures(*(torch.cat(parts) for parts in zip(*features, strict=True)))


def _own_candidates(
    found: StopCandidates, stops: Sequence[Phone], rule: str
) -> tuple[Tensor, Tensor]:
    """Give the frame of the candidate that stands for each labelled stop, and whether there is one.

    With ``candidates=centred`` it is the nearest within 25 ms. Otherwise it is the one with the
    most onsets in the release's first 25 ms.
    """
    limits_s = found.position.new_tensor([stop[:2] for stop in stops], dtype=torch.float64)
    start_s, end_s = limits_s.view(-1, 2, 1).unbind(1)
    late_s = found.position / SAMPLE_RATE - start_s
    if rule == "centred":
        fits, merit = late_s.abs() <= MATCH_S, -late_s.abs()
    else:
        fits = (late_s >= -_EARLY_S) & (late_s <= (end_s - start_s).clamp_max(MATCH_S))
        merit = found.channels.double()
    best, frame = merit.where(fits & (found.channels > 0), -torch.inf).max(1)
    return frame, best.isfinite()


def measure_stops(
    model: OnsetModel, speech: Iterable[Analysed]
) -> tuple[BurstFeatures, Tensor, float]:
    """Give the features and the phone of each labelled stop, and the stops per second."""
    bursts, kinds, samples, labelled = [], [], 0, 0
    for waveform, hearing, stops in speech:
        found = model.candidates(waveform, hearing)
        frame, near = _own_candidates(found, stops, model.settings.onsets.candidates)
        bursts.append(BurstFeatures(*(values[0, frame[near]] for values in found.features)))
        kinds.append(frame.new_tensor([STOPS.index(stop.name) for stop in stops])[near])
        samples, labelled = samples + waveform.shape[1], labelled + len(stops)
    return _gather(bursts), torch.cat(kinds), labelled * SAMPLE_RATE / samples


def measure_noise(model: OnsetModel, noises: Iterable[Analysed]) -> tuple[BurstFeatures, float]:
    """Describe every candidate in the noises, and give their number per second."""
    others, samples = [], 0
    for waveform, hearing, _ in noises:
        _, channels, _, features = model.candidates(waveform, hearing)
        others.append(BurstFeatures(*(values[channels > 0] for values in features)))
        samples += waveform.shape[1]
    return _gather(others), sum(len(other.decay) for other in others) * SAMPLE_RATE / samples


def _timing(model: OnsetModel, timed: Iterable[Analysed]) -> tuple[int, int]:
    """Give the rise time and the onsets' lag, measuring only what the settings need."""
    settings, rise_steps = model.settings.onsets, PUBLISHED_RISE_STEPS
    fits_rise, has_lag = (
        model.settings.bayes.densities == "fitted",
        settings.candidates == "centred",
    )
    speech = list(timed) if fits_rise or has_lag else []
    if fits_rise:
        rises, _ = _first_onsets(speech, rise_steps, settings.threshold)
        rise_steps = max(2, round(float(rises.mean())))
    if not has_lag:
        return rise_steps, 0
    _, lags = _first_onsets(speech, rise_steps, settings.threshold)
    return rise_steps, int(lags.median())


def fit_onset_model(
    model: OnsetModel,
    timed: Iterable[Analysed],
    speech: Iterable[Analysed],
    noises: Iterable[Analysed],
) -> dict[str, object]:
    """Fit in place, and give the fitted values that a reader can compare with the paper's.

    Args:
        model: The model to fit.
        timed: The clean utterances that give the onsets' timing. They need no pitch.
        speech: All the clean utterances, with their pitch.
        noises: The interference, without speech.
    """
    classifier, model.timing = model.classifier, _timing(model, timed)
    bursts, kinds, stops_per_s = measure_stops(model, speech)
    others, others_per_s = measure_noise(model, noises)
    counts = {"stop_candidates": len(bursts.decay), "noise_candidates": len(others.decay)}
    if min(int(bursts.intensity_db.isfinite().sum()), len(others.decay)) < _FEWEST:
        raise CorpusError(
            f"Fitting needs {_FEWEST} candidates from stops near voiced speech and from noise, "
            f"and found {len(bursts.decay)} and {len(others.decay)}. Add recordings."
        )
    classifier.fit(bursts, kinds, others, stops_per_s / others_per_s)
    names = ("spectrum_densities", "intensity_density", "prior_odds")
    rise_ms, lag_ms = (steps * 1000 / STEP_RATE for steps in model.timing)
    return (
        {"rise_ms": rise_ms, "lag_ms": lag_ms}
        | {n: getattr(classifier, n).tolist() for n in names}
        | counts
    )


def train_onsets(
    model: OnsetModel,
    utterances: Sequence[Utterance],
    noises: Mapping[str, Tensor],
    rooms: Sequence[Tensor],
) -> dict[str, Any]:
    """Fit the model in place, and give the fitted values for its card."""

    def speech(voiced: bool) -> Iterator[Analysed]:
        chosen = evenly_spread(len(utterances), None if voiced else TIMED_UTTERANCES).tolist()
        for index in progress(chosen, "Measuring stops" if voiced else "Timing onsets"):
            waveform, phones = utterances[index].read()
            waveform = reverberate(waveform, rooms[index % len(rooms)]) if rooms else waveform
            yield analyse(model, waveform, stops_of(phones), voiced=voiced)

    pieces = [piece for noise in noises.values() for piece in noise.split(LONGEST_S * SAMPLE_RATE)]
    analysed = (
        analyse(model, piece, [], voiced=False) for piece in progress(pieces, "Measuring noise")
    )
    with torch.no_grad(), true_float32(model.bank.taps.device):
        return fit_onset_model(model, speech(False), speech(True), analysed)
