"""How ``experiments/gpu_check`` treats checks that go wrong. test_devices.py runs the real ones."""

import math
import os
import time
from pathlib import Path

import pytest
import torch

from cochsep.features.pitch_based import fused_measures
from cochsep.store.model_folder import PRETRAINED
from experiments.gpu_check import speed
from experiments.gpu_check.__main__ import report
from experiments.gpu_check.checks import Bench, Figure, apart, bundled_models
from experiments.gpu_check.running import run_all
from tests.conftest import PATIENCE_S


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
    outcomes = list(run_all(checks, bench, 2, 1, time.monotonic() + PATIENCE_S))
    statuses = {outcome.name: outcome.status for outcome in outcomes}
    assert statuses == dict.fromkeys(checks, "FAILED") | {"agrees": "passed"}
    text = report(outcomes, "cpu")
    assert "RuntimeError: No kernel image." in text
    assert "a: 0.01 (limit 0.02); speed: 300" in text


def stuck(bench):
    yield Figure("so far", 7.0, None)
    Path("stuck").touch()
    time.sleep(10 * PATIENCE_S)


def test_a_check_that_hangs_shows_its_figures_at_once_and_leaves_its_stack(tmp_path, monkeypatch):
    bench, now = Bench("cpu", tmp_path / "material", thorough=True), time.monotonic()
    outcomes = run_all({"hangs": stuck}, bench, 1, 1, now + PATIENCE_S)
    early = next(outcomes)
    assert (early.status, early.figures) == ("running", [Figure("so far", 7.0, None)])
    home, sleep = tmp_path / "hangs", time.sleep

    def wait_until(is_so):
        for _ in range(20 * PATIENCE_S):
            if is_so():
                break
            sleep(0.05)

    wait_until((home / "stuck").exists)
    monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + PATIENCE_S)
    # The runner allows 0.6 s for the stack to be written, which a busy machine may overrun.
    log = home / "log"
    monkeypatch.setattr(time, "sleep", lambda _: wait_until(lambda: "in stuck" in log.read_text()))
    (last,) = outcomes
    assert (last.status, last.figures) == ("out of time", early.figures)
    assert "in stuck" in report([last], "cpu")


def test_every_bundled_model_is_timed_and_the_profile_comes_last():
    names = list(speed.all_speeds())
    assert len(bundled_models()) == len(list(PRETRAINED.glob("*/model.json")))
    assert {f"speed {task} {recipe}" for task, recipe in bundled_models()} < set(names)
    assert names[-1] == "speed profiles"


def test_arrays_are_apart_by_the_share_of_their_values_that_differ():
    expected = torch.tensor([1.0, 1.0, math.nan, 1.0])
    assert apart(torch.tensor([1.001, 1.1, math.nan, math.nan]), expected) == 0.5
    assert apart(expected[:3], expected) == math.inf


def test_traffic_is_what_each_launch_reads_and_writes():
    traffic = pytest.importorskip("experiments.gpu_check.traffic")  # It needs Triton.
    signals, lag = torch.empty(2, 1600, device="meta"), torch.empty(2, 11, device="meta").long()
    counted = traffic.count(lambda: (signals.view(-1, 160) * signals[0, :160]).sum())
    assert (counted.launches, counted.lines.total()) == (2, 4 * (3 * 3200 + 160 + 1))
    # A kernel's result is zeroed, and then written.
    counted = traffic.count(lambda: fused_measures(signals, lag))
    assert (counted.launches, counted.lines.total()) == (2, 4 * 3200 + 8 * 22 + 2 * 4 * 44)
