"""docs/papers.md is true: its code gives the model's mask, and its names exist."""

import re
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

import pytest
import soundfile
import torch

from cochsep import Separator
from cochsep.auditory.correlogram import autocorrelation, plain_autocorrelation
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.demo import two_voices
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features, plain_pitch_features
from tests.signals import RATE, noise

PAGE = (Path(__file__).parents[1] / "docs/papers.md").read_text("utf-8")


def test_the_walk_gives_the_bundled_models_mask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    mixture = two_voices().waveform[:9600]
    soundfile.write("demo/mixture.wav", mixture.numpy(), RATE, "FLOAT")
    (code,) = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    exec(code, found := {})
    expected = Separator.load("unvoiced", device="cpu", recipe="paper")(mixture, RATE)
    assert found["mask"].sum() > 100
    assert (found["mask"] != expected.masks["unvoiced"]).sum() <= 1  # A unit on its threshold.
    torch.testing.assert_close(found["unvoiced"], expected.sources["unvoiced"], atol=1e-3, rtol=0)


def test_every_name_exists():
    names = re.findall(r"`([a-z]+\.[\w.]+)`", PAGE)
    assert len(names) > 30
    for name in names:
        # A kernel's module needs Triton, so it is only looked for.
        assert (find_spec if name.endswith(("pitch_kernel", "levels_kernel")) else resolve_name)(
            f"cochsep.{name}"
        ), name


@pytest.mark.parametrize(("year", "equations"), [(2012, 7), (2003, 12)])
def test_every_equation_has_a_row(year, equations):
    table = PAGE.partition(f"| {year} |")[2].partition("\n\n")[0]
    cells = ", ".join(re.findall(r"^\| ([\d, ]+) \|", table, re.MULTILINE))
    assert sorted(map(int, cells.split(", "))) == list(range(1, equations + 1))


@pytest.mark.parametrize("seed", range(3))
def test_the_tuned_forms_equal_the_plain_ones(seed):
    samples = 1500 + 777 * seed
    response = GammatoneBank(3, 80, 6000)(noise(2, samples, seed=seed))
    frames, lengths = -(-samples // 160) + 1, torch.tensor([samples, 900])
    pitch_hz = (150 + 200 * noise(2, frames, seed=seed + 10)).relu()
    pairs = [
        (autocorrelation(response), plain_autocorrelation(response)),
        (pitch_features(response, pitch_hz), plain_pitch_features(response, pitch_hz)),
        (
            UnitGfcc()(response, lengths)[..., :7, :],
            UnitGfcc().plain(response, lengths)[..., :7, :],
        ),
    ]
    for tuned, plain in pairs:
        # The cube root magnifies rounding in the bands that hold almost nothing.
        torch.testing.assert_close(tuned, plain, atol=1e-4, rtol=0)
