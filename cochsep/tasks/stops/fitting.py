"""Fit the paper's rise time, templates, densities and priors."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, STEP_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.data.labels import STOPS, Phone
from cochsep.errors import CorpusError
from cochsep.scoring.metrics import MATCH_S
from cochsep.tasks.stops.bayes import BurstFeatures
from cochsep.tasks.stops.model import Hearing, OnsetModel
from cochsep.tasks.stops.onsets import PUBLISHED_RISE_STEPS, channel_onsets, rise_durations

_FEWEST = 10
_SEARCH_STEPS = (-16, 40)  # A burst's onsets are sought from 10 ms before it to 25 ms after.


class Heard(NamedTuple):
    """One recording as a batch of one, with its stops."""

    waveform: Tensor
    hearing: Hearing
    stops: Sequence[Phone]


def listen(model: OnsetModel, waveform: Tensor, stops: Sequence[Phone], *, voiced: bool) -> Heard:
    """Run the stages that do not depend on anything fitted."""
    periphery = Periphery(model.bank, waveform[None].to(model.bank.taps.device))
    return Heard(periphery.waveform, model.hear(periphery, voiced=voiced), stops)


def _first_onsets(
    speech: Iterable[Heard], rise_steps: int, threshold: float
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


def fit_onset_model(
    model: OnsetModel, speech: Callable[[bool], Iterable[Heard]], noises: Iterable[Heard]
) -> dict[str, object]:
    """Fit in place, and give the fitted values that a reader can compare with the paper's.

    Args:
        model: The model to fit.
        speech: Makes a pass over the clean utterances, with or without their voiced segregation.
        noises: The interference, heard alone.
    """
    rises, lags = _first_onsets(
        speech(False), PUBLISHED_RISE_STEPS, model.settings.onsets.threshold
    )
    rise_steps, lag_steps = PUBLISHED_RISE_STEPS, int(lags.median())
    if model.settings.bayes.densities == "fitted":
        rise_steps = max(2, round(float(rises.mean())))
        lag_steps = int(
            _first_onsets(speech(False), rise_steps, model.settings.onsets.threshold)[1].median()
        )
    model.timing = (rise_steps, lag_steps)

    bursts, kinds, speech_s, labelled = [], [], 0.0, 0
    for waveform, hearing, stops in speech(True):
        _, found, position, features = model.candidates(waveform, hearing)
        starts_s = position.new_tensor([stop.start_s for stop in stops], dtype=torch.float64)
        distance, frame = (
            (position / SAMPLE_RATE - starts_s[:, None]).abs().where(found, torch.inf).min(1)
        )
        near = distance <= MATCH_S
        bursts.append(BurstFeatures(*(values[0, frame[near]] for values in features)))
        kinds.append(frame.new_tensor([STOPS.index(stop.name) for stop in stops])[near])
        speech_s, labelled = speech_s + waveform.shape[1] / SAMPLE_RATE, labelled + len(stops)
    others, noise_s = [], 0.0
    for waveform, hearing, _ in noises:
        _, found, _, features = model.candidates(waveform, hearing)
        others.append(BurstFeatures(*(values[found] for values in features)))
        noise_s += waveform.shape[1] / SAMPLE_RATE

    burst, other = _gather(bursts), _gather(others)
    if min(int(burst.intensity_db.isfinite().sum()), len(other.decay)) < _FEWEST:
        raise CorpusError(
            f"Fitting needs {_FEWEST} candidates from stops near voiced speech and from noise, "
            f"and found {len(burst.decay)} and {len(other.decay)}. Add recordings."
        )
    classifier = model.classifier
    classifier.fit(
        burst, torch.cat(kinds), other, labelled / speech_s / (len(other.decay) / noise_s)
    )
    fitted = {
        name: getattr(classifier, name).tolist()
        for name in ("spectrum_densities", "intensity_density", "prior_odds")
    }
    counts = {
        "stops": labelled,
        "stop_candidates": len(burst.decay),
        "noise_candidates": len(other.decay),
    }
    return (
        {"rise_ms": rise_steps * 1000 / STEP_RATE, "lag_ms": lag_steps * 1000 / STEP_RATE}
        | fitted
        | counts
    )
