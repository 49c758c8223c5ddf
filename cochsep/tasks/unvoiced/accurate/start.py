"""Start a training on the bundled ``talkers`` model, and record that model's training data."""

from collections.abc import Mapping
from typing import Any

from cochsep.corpora.leakage.audio_fingerprints import joined_fingerprints
from cochsep.corpora.leakage.speakers import Stage, stages_of
from cochsep.store.model_folder import bundled, read_model
from cochsep.tasks.unvoiced.accurate.model import TrackAnalyser
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.settings import UnvoicedSettings


def new_analyser(settings: UnvoicedSettings) -> tuple[Analyser, Mapping[str, Stage | None]]:
    """Give an untrained analyser, and the ``data`` of the card of any model beneath it."""
    if not settings.tracks.enabled:
        return Analyser(settings), {}
    talkers = read_model(bundled("talkers"))
    return TrackAnalyser.on(talkers, settings), talkers.card["data"]


def all_heard(*cards_data: Mapping[str, Stage | None]) -> dict[str, Any]:
    """Join every stage of some cards' ``data``. A sound that several used is listed once."""
    stages = [stage for data in cards_data for stage in stages_of(data)]
    heard: dict[str, Any] = {}
    for key in ("speakers", "rooms"):
        heard[key] = sorted({name for stage in stages for name in stage.get(key, ())})
    for key in ("corpora", "noises"):
        heard[key] = {name: one for stage in stages for name, one in stage.get(key, {}).items()}
    for key in ("marks", "noise_marks"):
        heard[key] = joined_fingerprints(stage.get(key, "") for stage in stages)
    return heard
