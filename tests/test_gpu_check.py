"""How ``experiments/gpu_check`` treats checks that go wrong. test_devices.py runs the real ones."""

import math
import os
import time

import torch

from experiments.gpu_check.__main__ import report
from experiments.gpu_check.checks import Bench, Figure, apart
from experiments.gpu_check.running import run_all


def raises(bench):
    yield Figure("so far", 0.0, 1)
    raise RuntimeError("No kernel image.")


def test_it_goes_on_past_errors_crashes_and_differences(tmp_path):
    checks = {
        "raises": raises,
        "crashes": lambda bench: os._exit(139),
        "differs": lambda bench: [Figure("a", 0.0, 0.02), Figure("b", math.nan, 0.02)],
        "agrees": lambda bench: [Figure("a", 0.01, 0.02), Figure("speed", 300, None)],
    }
    bench = Bench("cpu", tmp_path / "material", thorough=True)
    outcomes = list(run_all(checks, bench, 2, 1, time.monotonic() + 300))
    outcomes += run_all(
        {"hangs": lambda bench: time.sleep(300)}, bench, 1, 1, time.monotonic() + 0.2
    )
    statuses = {outcome.name: outcome.status for outcome in outcomes}
    assert statuses == dict.fromkeys(checks, "FAILED") | {
        "agrees": "passed",
        "hangs": "out of time",
    }
    text = report(outcomes, "cpu")
    assert "RuntimeError: No kernel image." in text
    assert "a: 0.01 (limit 0.02); speed: 300" in text


def test_arrays_are_apart_by_the_share_of_their_values_that_differ():
    expected = torch.tensor([1.0, 1.0, math.nan, 1.0])
    assert apart(torch.tensor([1.001, 1.1, math.nan, math.nan]), expected) == 0.5
    assert apart(expected[:3], expected) == math.inf
