"""Rebuild the model of whichever task some settings belong to."""

import torch

from cochsep.inference.model import Model, Parts
from cochsep.settings import TaskSettings
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings


def load_model(settings: TaskSettings, parts: Parts) -> Model:
    """Give the model on the CPU. Only its own task's code is imported, which shortens start-up."""
    with torch.random.fork_rng(devices=[]):  # Initial weights must not use up a caller's seed.
        if isinstance(settings, StopsSettings):
            from cochsep.tasks.stops.model import load_stops

            return load_stops(settings, parts)
        if isinstance(settings, TalkersSettings):
            from cochsep.tasks.talkers.model import load_talkers

            return load_talkers(settings, parts)
        from cochsep.tasks.unvoiced.model import load_unvoiced

        assert isinstance(settings, UnvoicedSettings)
        return load_unvoiced(settings, parts)
