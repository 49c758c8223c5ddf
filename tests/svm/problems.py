"""Small classification problems for the solvers."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from cochsep.svm.checkpoints import Checkpoints
from cochsep.svm.grid_search import BankFit, Units
from tests.signals import noise

CPU = torch.device("cpu")


def fit_bank(units, settings, solver, device):
    with TemporaryDirectory() as folder:
        fitting = BankFit(units, settings, solver, device, Checkpoints(Path(folder)))
        fitting.fit()
        return fitting.merge()


def rings(units=400, channels=2, folds=4, seed=0):
    """Label the outside of a noisy circle, which no linear rule can do."""
    points = noise(channels, units, 3, seed=seed).float()
    labels = points[..., :2].norm(dim=-1) + 0.15 * noise(channels, units, seed=seed + 1) > 1.2
    return Units(points, labels, (torch.arange(units) % folds)[:, None].expand(-1, 2))
