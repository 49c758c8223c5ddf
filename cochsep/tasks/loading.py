"""Rebuild the model of whichever task some settings belong to."""

import torch

from cochsep.settings import ModelSettings, StopsSettings, UnvoicedSettings
from cochsep.tasks.model import Model, Parts
from cochsep.tasks.stops.model import load_stops
from cochsep.tasks.unvoiced.model import load_unvoiced


def load_model(settings: ModelSettings, parts: Parts) -> Model:
    """Give the model on the CPU."""
    with torch.random.fork_rng(devices=[]):  # Initial weights must not use up a caller's seed.
        if isinstance(settings, StopsSettings):
            return load_stops(settings, parts)
        assert isinstance(settings, UnvoicedSettings)
        return load_unvoiced(settings, parts)
