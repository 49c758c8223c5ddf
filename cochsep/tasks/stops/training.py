"""Train a separator of stops from phone-labelled speech and noise recordings."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.compute import seeded, true_float32
from cochsep.corpora.corpus import file_of
from cochsep.corpora.heard import Memory, describe_noises
from cochsep.corpora.intake import Intake
from cochsep.corpora.mixing import Source, describe_sources
from cochsep.corpora.noises import read_noises, usable_noises
from cochsep.corpora.noisy import (
    NoisyPairing,
    Utterance,
    cut_utterances,
    label_corpus,
    plan_noisy,
    read_noisy_premixed,
    read_stops,
)
from cochsep.corpora.partition import shuffled
from cochsep.corpora.sources import training_corpus
from cochsep.errors import ConfigError, CorpusError
from cochsep.formats.labels import Phone, stops_of
from cochsep.learning.trainer import load_bundled_network
from cochsep.progress import progress
from cochsep.scoring.metrics import match_times
from cochsep.store.digests import digest
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.stops.fitting import Heard, fit_onset_model, listen
from cochsep.tasks.stops.measures import summarise
from cochsep.tasks.stops.model import CANDIDATE_LOG_ODDS, NetworkModel, OnsetModel
from cochsep.tasks.stops.network import train_own_network
from cochsep.tasks.stops.scoring import Scorer
from cochsep.tasks.stops.settings import Data, StopsSettings

_log = logging.getLogger(__name__)
_NOISE_PIECE_SAMPLES = 30 * SAMPLE_RATE

_Stops = Mapping[Utterance, Sequence[Phone]]


def speech_and_noise(data: Data, intake: Intake) -> tuple[list[Utterance], dict[str, Tensor]]:
    """Give the labelled speech and the noises to train on, which a premixed set holds apart."""
    if data.mixtures is not None:
        plans = read_noisy_premixed(data.mixtures, intake, data.tier)
        noises = usable_noises({plan.id: file_of(plan.paths[2]) for plan in plans}, intake, True)
        return cut_utterances((plan.utterance for plan in plans), intake), noises
    utterances = label_corpus(
        training_corpus(data, least=1), data.roots, data.labels, intake, data.tier
    )
    if data.noise is None:
        raise ConfigError("noise= is required: a folder of noise recordings.")
    return cut_utterances(utterances, intake), read_noises(data.noise, intake, cut=True)


def fit(settings: StopsSettings, data: Data, workspace: Workspace) -> Fitted:
    """Fit the paper's classifier, or a network's threshold and, if asked, the network."""
    (utterances, noises), output, device = (
        speech_and_noise(data, workspace.intake),
        workspace.output,
        workspace.device,
    )
    stops = read_stops(utterances)
    if settings.method == "onsets":
        paper = OnsetModel(settings).to(device)
        return Fitted(settings, *_train_onsets(paper, utterances, noises))
    with seeded(settings.seed):
        model = NetworkModel(settings).to(device)
    record = _train_network(model, stops, noises, output, workspace.intake)
    return Fitted(settings, model.parts(), record)


def _describe(utterances: Sequence[Utterance], noises: Mapping[str, Tensor]) -> dict[str, Any]:
    speakers = sorted({utterance.speaker for utterance in utterances})
    heard = describe_sources([Source.of(one.audio, one.speaker) for one in utterances])
    return {"utterances": len(utterances), "speakers": speakers} | heard | describe_noises(noises)


def _train_onsets(
    model: OnsetModel, utterances: Sequence[Utterance], noises: Mapping[str, Tensor]
) -> tuple[Any, dict[str, Any]]:
    def speech(voiced: bool) -> Iterator[Heard]:
        for utterance in progress(utterances, "Measuring stops" if voiced else "Timing onsets"):
            waveform, phones = utterance.read()
            yield listen(model, waveform, stops_of(phones), voiced=voiced)

    pieces = [piece for noise in noises.values() for piece in noise.split(_NOISE_PIECE_SAMPLES)]
    heard = (
        listen(model, piece, [], voiced=False) for piece in progress(pieces, "Measuring noise")
    )
    with torch.no_grad(), true_float32(model.bank.taps.device):
        fitted = fit_onset_model(model, speech, heard)
    # The paper keeps nothing back for development, so there is no score to record.
    return model.parts(), {
        "fitted": fitted,
        "data": {"training": _describe(utterances, noises)},
        "scores": None,
    }


def _hold_out(names: Sequence[str], settings: StopsSettings, kind: str) -> set[str]:
    order = shuffled(set(names), settings.seed, "network")
    if len(order) < 2:
        raise CorpusError(f"network.train=true needs two {kind}s, to keep one for development.")
    return set(
        order[: min(len(order) - 1, max(1, round(settings.network.held_out_share * len(order))))]
    )


def _train_network(
    model: NetworkModel, stops: _Stops, noises: Mapping[str, Tensor], output: Path, intake: Intake
) -> dict[str, Any]:
    settings, utterances = model.settings, list(stops)
    if settings.network.train:
        speakers = _hold_out([one.speaker for one in utterances], settings, "speaker")
        held = _hold_out(list(noises), settings, "noise recording")
        kept = [one for one in utterances if one.speaker not in speakers]
        kept_noises = {name: noise for name, noise in noises.items() if name not in held}
        rest = (
            [u for u in utterances if u.speaker in speakers],
            {n: noises[n] for n in sorted(held)},
        )
        network = train_own_network(
            model.network, model.bank, (kept, kept_noises), rest, settings, output
        )
    else:
        network = load_bundled_network(model.network, settings)
    # The threshold must come from sounds that the network has not learned, where there are any.
    seen, learned = intake.heard_by({"network": network}), Memory({"network": network})
    unseen = [one for one in utterances if one.speaker not in seen]
    unheard = {name: noise for name, noise in noises.items() if noise not in learned}
    if not (unseen and unheard):
        _log.warning("The network has heard these speakers or noises, so the scores will flatter.")
    unseen, unheard = unseen or list(utterances), unheard or dict(noises)
    plans = plan_noisy(unseen, unheard, settings.mixing, settings.seed)
    model.threshold.fill_(_threshold(model, plans, stops, unheard))
    files = [
        (plan.id, plan.utterance.audio, plan.utterance.labels, plan.excerpt_seed) for plan in plans
    ]
    development = _describe(list(dict.fromkeys(plan.utterance for plan in plans)), unheard)
    development["fingerprint"] = digest(files, unheard)[:16]
    return {
        "fitted": {"threshold": float(model.threshold)},
        "data": {"network": network, "development": development},
        "scores": summarise(Scorer(model.bank, plans).of_model(model)),
    }


@torch.no_grad()
def _threshold(
    model: NetworkModel, plans: Sequence[NoisyPairing], stops: _Stops, noises: Mapping[str, Tensor]
) -> float:
    """Find the lowest threshold within the false-stop limit, at each SNR and in noise alone."""
    device, thresholds = model.bank.taps.device, torch.arange(CANDIDATE_LOG_ODDS, 10, 0.05)
    excess: dict[float | None, Tensor] = {}

    def tally(condition: float | None, waveform: Tensor, starts_s: Sequence[float]) -> None:
        periphery = Periphery(model.bank, waveform[None].to(device))
        with true_float32(device):
            events = model.network(model.network.cues(periphery)).events
        peaks, offset_s = (
            v[0].cpu() for v in model.peaks(events[..., 0], periphery.audible_frames)
        )
        times_s = torch.arange(len(peaks)) / FRAME_RATE + offset_s
        detections = (times_s[peaks > threshold].tolist() for threshold in thresholds)
        false = torch.tensor(
            [len(found) - len(match_times(starts_s, found)) for found in detections]
        )
        allowed = model.settings.false_stops_per_minute * len(waveform) / SAMPLE_RATE / 60
        excess[condition] = excess.get(condition, 0) + false - allowed

    for plan in progress(plans, "Choosing the threshold"):
        tally(plan.snr_db, plan.load().waveform, [s.start_s for s in stops[plan.utterance]])
    for noise in noises.values():
        tally(None, noise[:_NOISE_PIECE_SAMPLES], [])
    allowed = thresholds[(torch.stack(list(excess.values())) <= 0).all(0)]
    return float(allowed[0] if len(allowed) else thresholds[-1])
