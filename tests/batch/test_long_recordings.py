"""The disk that a long recording takes, and what a kill costs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from cochsep import Separator
from cochsep.inference.separation import Separation
from cochsep.store.scratch import Scratch
from tests.batch.test_files import files, put, read
from tests.jobs import rows, run
from tests.models import Crowd, Shares, Stereo, separator_of
from tests.signals import RATE

SECONDS = 16


@pytest.fixture(autouse=True)
def _a_second_stands_for_a_minute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cochsep.batch.gathering._MOST_HELD_S", 1.0)
    monkeypatch.setattr("cochsep.store.scratch._LEAST_BYTES", 2**14)
    monkeypatch.setattr("cochsep.store.scratch._WASTE_SHARE", 1 / 12)
    monkeypatch.setattr("cochsep.store.scratch._TIME_SHARE", np.inf)
    monkeypatch.setattr("cochsep.store.scratch.os.fsync", lambda file: None)
    monkeypatch.setattr(Shares, "context_frames", 50)


class Fader:
    """An aligner with a memory: each chunk is turned down a little more than the one before."""

    def __init__(self):
        self.gain = torch.ones(())

    def __call__(self, result, kept):
        self.gain = 0.99 * self.gain
        return replace(result, sources={n: self.gain * s for n, s in result.sources.items()})


class Fading(Shares):
    def chunk_aligner(self):
        return Fader()


class Describing(Shares):
    source_names = extracted_names = ()

    def forward(self, waveform, lengths, pitch_hz):
        result = super().forward(waveform, lengths, pitch_hz)
        units = result.masks["talker1"].repeat(1, 4, 1)[..., None] * torch.rand(
            16, 1, 20, generator=torch.Generator().manual_seed(0)
        )
        return Separation({}, pitch_hz=result.pitch_hz, features={"units": units})


CASES = {
    "aligned": (Fading, {"save": ["audio", "decisions", "textgrid"]}, 1),
    "clipped": (Shares, {"save": ["talker1"], "format": "wav16"}, 12),
    "second pass": (Crowd, {"save": ["audio", "analysis", "rttm"], "format": "wav16"}, 2.4),
    "stereo flac": (Stereo, {"save": ["audio"], "format": "flac"}, 1),
    "features": (Describing, {"save": ["features"]}, 1),
}


def size(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def watch(patch, look):
    """Call ``look`` at the moments when a scratch is largest, and just after it has shrunk."""
    keep_only = Scratch._keep_only

    def watched(self, names):
        look()
        keep_only(self, names)
        look()

    patch.setattr(Scratch, "_keep_only", watched)


def separate(case, output, model=None):
    kind, keys, _ = CASES[case]
    return run("a.wav", output, model=model or kind(), chunk_s=1, **keys)


@pytest.mark.parametrize("case", CASES)
def test_the_disk_holds_little_more_than_the_results_and_a_kill_loses_little(case, monkeypatch):
    wave = put("a.wav", shape=(SECONDS * RATE, 1 + (case == "stereo flac")), gain=CASES[case][2])
    soundfile.write("a.wav", wave * np.linspace(0.3, 1, len(wave))[:, None], RATE, "FLOAT")
    sizes, kills = [], []

    def look():
        sizes.append(size("whole"))
        # As a kill would leave it: twice in the first pass, and then as the files are written.
        if len(sizes) in (8, 21, 39, 48, 61, 74):
            kills.append(shutil.copytree("whole", f"killed{len(sizes)}"))

    with monkeypatch.context() as patch:
        watch(patch, look)
        separate(case, "whole")
    assert max(sizes) < (1.45 if "flac" in case else 1.2) * size("whole/a")
    assert not list(Path("whole").rglob("*.unfinished"))
    seconds = []
    for output in kills:
        model = CASES[case][0]()
        assert separate(case, output, model).separated == 1
        assert (rows(output), files(output)) == (rows("whole"), files("whole"))  # With checksums.
        seconds.append(sum(map(len, model.batches)))
    # A look is half a snapshot, and a snapshot a second. The final chunk is always done again.
    assert seconds[:2] == [SECONDS - 4, SECONDS - 11]
    assert set(seconds[2:]) <= {1}


@pytest.mark.parametrize(("model", "gain"), [(Shares, 1), (Shares, 12), (Crowd, 2.4)])
def test_sixteen_bits_of_a_long_recording_are_within_a_step_of_the_floats(model, gain):
    wave = put("a.wav", shape=6 * RATE, gain=gain) * np.linspace(0.3, 1, 6 * RATE)
    soundfile.write("a.wav", wave, RATE, "FLOAT")
    run("a.wav", model=model(), chunk_s=1, format="flac")
    result = separator_of(model(), 1)(read("a.wav"), RATE)
    for name, mask in result.masks.items():
        np.testing.assert_allclose(np.load("out/a/analysis.npz")[f"mask_{name}"], mask, atol=2**-16)
    for name, expected in result.sources.items():
        steps = 2**15 * np.abs(read(f"out/a/{name}.flac") - rows()["a"]["gain"] * expected.numpy())
        assert steps.max() < (0.51 if gain == 1 else 1.01)


class Killed(BaseException):
    pass


def killed(patch, snapshots, work):
    looks = iter(range(2 * snapshots - 1))

    def look():
        if next(looks, None) is None:
            raise Killed

    with patch.context() as own, pytest.raises(Killed):
        watch(own, look), work()


@pytest.mark.parametrize("change", ["input", "save", "data", "snapshot"])
def test_unfinished_work_is_dropped_if_it_is_damaged_or_of_something_else(change, monkeypatch):
    wave, save = put("a.wav", shape=8 * RATE), ["talker1"]
    killed(monkeypatch, 4, lambda: run("a.wav", save=save, chunk_s=1))
    (folder,) = Path("out/.cochsep").glob("*.unfinished")
    if change == "input":
        wave = put("a.wav", 1, shape=8 * RATE)
    elif change == "save":
        save = ["talker1", "rest"]
    else:
        path = folder / "snapshot" if change == "snapshot" else next(folder.glob("?" * 16))
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    run("a.wav", save=save, chunk_s=1, model=(model := Shares()))
    assert sum(map(len, model.batches)) == 8
    np.testing.assert_array_equal(read("out/a/talker1.wav"), wave / 2)
    assert not folder.exists()


def test_the_bundled_talkers_go_on_after_a_kill(speech, monkeypatch):
    soundfile.write("a.wav", speech.repeat(2)[: 4 * RATE + 1].numpy(), RATE, "FLOAT")
    model = Separator.load("talkers", device="cpu").model
    model.context_frames = 50
    keys = {"model": model, "chunk_s": 1, "save": ["audio", "analysis", "rttm"]}
    run("a.wav", "whole", **keys)
    killed(monkeypatch, 2, lambda: run("a.wav", **keys))
    assert run("a.wav", **keys).audio_s == pytest.approx(2, abs=0.01)
    for name in files("whole/a"):
        if name.endswith(".wav"):  # Batches of other chunks round differently.
            np.testing.assert_allclose(read(f"out/a/{name}"), read(f"whole/a/{name}"), atol=1e-4)
    assert Path("out/a/turns.rttm").read_text() == Path("whole/a/turns.rttm").read_text()


def test_floats_beyond_full_scale_are_kept_and_noted(cochsep):
    wave = put("in/loud.wav", gain=12)
    put("in/soft.wav", gain=4)
    assert run("in").loud == 1
    assert [row.get("peak") for row in rows().values()] == [np.abs(wave).max() / 2, None]
    said = cochsep("separate", "input=in/loud.wav", "output=o", "task=stops", "recipe=paper").out
    assert "1 go beyond full scale" in said
    assert json.loads(Path("o/results.jsonl").read_text())["peak"] > 1
