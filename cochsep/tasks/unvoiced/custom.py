"""A user's own classifier of units, in place of the SVMs."""

import torch
from torch import Tensor

from cochsep.inference.model import Parts
from cochsep.runtime.compute import true_float32
from cochsep.settings.own_code import Options
from cochsep.svm.bank import Machine, SvmBank
from cochsep.tasks.custom import OwnNetwork


class UnitNetwork(OwnNetwork):
    """From standardised features ``(channels, units, size)`` to log odds ``(channels, units)``."""

    def forward(self, features: Tensor) -> Tensor:
        """A high value says that the unit belongs to the unvoiced speech."""
        return self.run(features, {"channels": len(features), "units": features.shape[1]})


class CustomClassifier(SvmBank):
    """It standardises and has thresholds as a bank of SVMs does, but a network decides."""

    def __init__(self, options: Options, mean: Tensor, scale: Tensor) -> None:
        channels, size = mean.shape
        shapes = (channels, 0, size), (channels, 0), (channels,), (channels,)
        super().__init__(Machine(*map(torch.zeros, shapes)), mean, scale, torch.zeros(channels))
        self.network = UnitNetwork(options, channels=channels, size=size)

    def forward(self, features: Tensor) -> Tensor:
        """Map ``(channels, units, size)`` to ``(channels, units)``."""
        points = (features.float() - self.mean[:, None]) / self.scale[:, None]
        if not points.numel():  # Many layers refuse an empty batch.
            return points.sum(-1)
        with true_float32(points.device):
            decisions: Tensor = self.network(points)
        return decisions.float()

    def parts(self) -> Parts:
        """Give what must be stored."""
        around = {"mean": self.mean, "scale": self.scale, "threshold": self.threshold}
        return {"custom": self.network.tensors(), "classifier": around}


def load_classifier(options: Options, parts: Parts) -> CustomClassifier:
    """Rebuild a classifier from what its ``parts`` gave."""
    around = parts["classifier"]
    classifier = CustomClassifier(options, around["mean"], around["scale"])
    classifier.threshold.copy_(around["threshold"])
    classifier.network.restore(parts["custom"])
    return classifier
