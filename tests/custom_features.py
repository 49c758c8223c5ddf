"""Features of the kind that a user would write, for ``features.custom``."""

import os
import signal
import time
from pathlib import Path

import torch


def log_energy(periphery, pitch_hz, floor=1e-6):
    return (periphery.bank.cochleagram(periphery.waveform) + floor).log()[..., None]


class Projection(torch.nn.Module):
    """It has random weights, which a model must therefore store."""

    uses_pitch = False

    def __init__(self, size=3):
        super().__init__()
        self.linear = torch.nn.Linear(1, size)

    def forward(self, periphery, pitch_hz):
        return self.linear(log_energy(periphery, pitch_hz)).tanh()


def misshapen(periphery, pitch_hz):
    return log_energy(periphery, pitch_hz)[..., 0]


def undefined(periphery, pitch_hz):
    return log_energy(periphery, pitch_hz, -1e9)


def watched(periphery, pitch_hz, name):
    """Note the job's environment in the working folder, and die or stall once if told to."""
    variables = ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "SLURM_RESTART_COUNT")
    Path(f"{name}.env").write_text(" ".join(os.environ.get(key, "-") for key in variables))
    if (order := Path(f"{name}.die")).exists():
        order.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if (order := Path(f"{name}.stall")).exists():
        order.rename(f"{name}.stalled")
        time.sleep(3600)  # The test ends this process.
    return log_energy(periphery, pitch_hz)
