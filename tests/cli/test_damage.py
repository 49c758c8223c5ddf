"""A damaged model gives one clear line, and never NaN audio."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from cochsep import CochsepError
from cochsep.store.model_folder import write_model
from cochsep.tasks.stored import find_model
from tests.batch.test_files import put
from tests.conftest import complaints
from tests.jobs import rows, run
from tests.models import Shares, separator_of
from tests.signals import RATE


def wider(width):
    def damage(settings, parts):
        return replace(settings, network=replace(settings.network, band_width=width))

    return damage


def without_svms(settings, parts):
    del parts["svm"]


def filled(value):
    def damage(settings, parts):
        next(w for name, w in parts["network"].items() if name.endswith("weight")).fill_(value)

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (without_svms, "lacks 'svm'"),
        (wider(8), "size mismatch"),
        (wider(20_000), "far more weights"),
        (wider(2**40), "too little memory"),
        (filled(torch.nan), "NaN or infinite"),
        (filled(torch.inf), "NaN or infinite"),
    ],
)
def test_a_model_that_matches_its_checksums_but_cannot_work_is_refused(cochsep, damage, cause):
    settings, stored = find_model("unvoiced", None, None)
    settings = damage(settings, stored.parts) or settings
    write_model(Path("model"), settings, stored.parts, {"data": {}})
    put("a.wav")
    outcome = cochsep("separate", "input=a.wav", "output=o", "model=model")
    (line,) = complaints(outcome.err)
    assert (outcome.status, Path("o").exists()) == (1, False)
    assert cause in line


def test_nan_from_a_model_is_never_written_or_returned(tmp_path, monkeypatch):
    class Overflowing(Shares):
        def forward(self, waveform, lengths, pitch_hz):
            return super().forward(waveform.where(waveform < 1, torch.nan), lengths, pitch_hz)

    monkeypatch.chdir(tmp_path)
    put("in/good.wav"), put("in/bad.wav", gain=8), put("in/long.wav", shape=9 * RATE, gain=8)
    assert "NaN" in run("in", model=Overflowing(), chunk_s=1).first_cause
    assert [row["status"] for row in rows().values()] == ["error", "ok", "error"]
    assert [path.parent.name for path in Path("out").glob("*/rest.wav")] == ["good"]
    with pytest.raises(CochsepError, match="NaN"):
        separator_of(Overflowing())(2 * torch.ones(800), RATE)
