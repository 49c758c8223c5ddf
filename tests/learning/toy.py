"""A small network to train. As a script, it trains under torchrun and stores the weights."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.learning import trainer
from cochsep.runtime import distributed
from cochsep.runtime.compute import seeded
from cochsep.settings.shared import Schedule
from cochsep.store.folder import Folder

SCHEDULE = Schedule(steps=45, batch_size=5, uses=2, learning_rate=0.02)


class Points(NamedTuple):
    x: Tensor
    y: Tensor


class Answer(NamedTuple):
    y: Tensor


class Curve:
    def __init__(self, sign=1, failing_draw=None):
        self.sign, self.failing_draw, self.draws = sign, failing_draw, 0

    def draw(self, size, rng):
        self.draws += 1
        if self.draws == self.failing_draw:
            raise KeyboardInterrupt
        x = torch.tensor([[rng.gauss(0, 1) for _ in range(4)] for _ in range(size)])
        return Points(x, self.sign * x.tanh())


class Fit(nn.Sequential):
    def __init__(self, room=None):
        with seeded(0):
            super().__init__(nn.Linear(4, 20), nn.Tanh(), nn.Linear(20, 4))
        self.room = room

    def forward(self, x):
        if self.room is not None and len(x) > self.room:
            raise torch.OutOfMemoryError
        return Answer(super().forward(x))


def loss(answer, y):
    return {"square": (answer.y - y).square().mean(), "size": 0.01 * answer.y.abs().mean()}


def train(network, output, examples=None, development=None, schedule=SCHEDULE, **options):
    held_out = development and (lambda: development)
    spec = trainer.TrainingSpec(
        network, lambda _: examples or Curve(), tuple, loss, "toy", held_out, **options
    )
    return trainer.train_network(spec, schedule, 0, Folder(Path(output), "train"))


def trained(output, examples=None, development=None, room=None, **schedule):
    network = Fit(room)
    train(network, output, examples, development, replace(SCHEDULE, **schedule))
    return network.state_dict()


if __name__ == "__main__":
    with distributed.joined("cpu"):
        try:
            trained(sys.argv[1], Curve(failing_draw=14))
        except KeyboardInterrupt:
            resumed = Curve()
            weights = trained(sys.argv[1], resumed)
            torch.save((weights, resumed.draws), Path(sys.argv[1], f"{distributed.rank()}.pt"))
