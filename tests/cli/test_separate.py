import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep.store.model_folder import PRETRAINED
from tests.conftest import complaints
from tests.jobs import rows
from tests.signals import RATE


@pytest.fixture
def clip(tmp_path, speech):
    def write(name, rate=RATE):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, speech[8000:20_001].numpy(), rate)
        return name

    return write


def test_demo_needs_no_praat_and_beats_the_empty_mask(cochsep, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    assert "All-zero mask" in cochsep("demo", "output=out").out
    scores = json.loads(Path("out/scores.json").read_text())
    assert scores["accuracy"] > scores["all_zero_mask"]["accuracy"] + 5
    assert scores["output_snr_db"] > 3
    assert Path("out/separation.png").read_bytes().startswith(b"\x89PNG")
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_a_tree_gives_the_documented_files_and_a_bad_one_costs_only_itself(cochsep, clip, bundled):
    clip("in/a.wav"), clip("in/deep/b.FLAC", 44_100)
    Path("in/bad.wav").write_text("no sound here")
    outcome = cochsep("separate", "input=in", "output=out", "plot=true", "device=cpu")
    assert outcome.status == 1
    assert "Separated 2 of 3 files" in outcome.out
    assert "bad.wav: is not audio" in outcome.err
    table = rows("out")
    assert {name: row["status"] for name, row in table.items()} == {
        "a": "ok",
        "bad": "error",
        "deep/b": "ok",
    }
    assert table["deep/b"]["duration_s"] == 12_001 / 44_100
    assert all(Path("out", name).is_file() for name in table["deep/b"]["outputs"])

    wave, rate = soundfile.read("in/deep/b.FLAC")
    unvoiced, rest = (soundfile.read(f"out/deep/b/{name}.wav") for name in ("unvoiced", "rest"))
    assert unvoiced[1] == rest[1] == rate
    np.testing.assert_allclose(unvoiced[0] + rest[0], wave, atol=1e-6)
    stored, expected = np.load("out/a/analysis.npz"), bundled(soundfile.read("in/a.wav")[0], RATE)
    np.testing.assert_array_equal(stored["mask_unvoiced"], expected.masks["unvoiced"])
    np.testing.assert_allclose(stored["pitch_hz"], expected.pitch_hz, rtol=1e-6)  # Another batch.
    assert (stored["format_version"], stored["model_id"]) == (1, bundled.card["id"])
    assert (stored["times_s"].shape, stored["center_hz_unvoiced"].shape) == ((77,), (128,))


@pytest.mark.parametrize(
    "name", ["Zoë, take=2 (final) [a]", "~it's #1 & ${x}", "1.50", 'a\\"b\\${c}\\']
)
def test_paths_are_taken_as_typed(cochsep, clip, name):
    clip(f"{name}/{name}.wav")
    Path(f"{name} out").mkdir()
    assert cochsep("separate", f"input={name}", f"output={name} out", "plot=true").status == 0
    assert list(rows(f"{name} out")) == [name]


def test_later_runs_keep_earlier_results_and_pass_over_them(cochsep, clip):
    clip("in/a.wav"), clip("other/a.wav", 8000)
    for source in ("in", "in", "other"):
        assert cochsep("separate", f"input={source}", "output=in/out").status == 0
    assert {name: Path(row["path"]).parent.name for name, row in rows("in/out").items()} == {
        "a": "in",
        "a_wav": "other",
    }


def test_the_same_speech_in_other_forms_gives_the_same_mask(cochsep, speech):
    wave = speech[8000:24_000].numpy() / speech.abs().max().item() / 2
    Path("in").mkdir()
    forms = {"plain.wav": wave, "loud.wav": 32768 * wave, "offset.wav": wave + 0.25}
    forms |= {"stereo.wav": wave[:, None] * [1, 0.5], "other.flac": wave}
    for name, samples in (forms | {"silent.wav": 0 * wave, "tiny.wav": wave[:1]}).items():
        soundfile.write(f"in/{name}", samples, RATE, "FLOAT" if name.endswith("wav") else None)
    assert cochsep("separate", "input=in", "output=out", "save=[unvoiced,decisions]").status == 0
    plain = np.load("out/plain/analysis.npz")
    np.testing.assert_array_equal(plain["decisions_unvoiced"] > 0, plain["mask_unvoiced"] > 0.5)
    assert plain["mask_unvoiced"].mean() > 0.02
    for name in forms:
        mask = np.load(f"out/{Path(name).stem}/analysis.npz")["mask_unvoiced"]
        assert (mask != plain["mask_unvoiced"]).mean() < 0.01
    assert not any(soundfile.read(f"out/{n}/unvoiced.wav")[0].any() for n in ("silent", "tiny"))


def test_stops_are_points_in_a_text_grid(cochsep, noisy_speech):
    praat = pytest.importorskip("parselmouth.praat")
    soundfile.write("a.wav", noisy_speech.numpy(), RATE, "FLOAT")
    cochsep("separate", "task=stops", "input=a.wav", "output=o", "save=[analysis,textgrid]")
    grid = praat.call("Read from file", str(Path("o/a/labels.TextGrid").absolute()))
    tier = praat.call(grid, "Get number of tiers")
    points = range(1, praat.call(grid, "Get number of points", tier) + 1)
    times_s = [praat.call(grid, "Get time of point", tier, point) for point in points]
    assert times_s == np.load("o/a/analysis.npz")["stop_times_s"].tolist() != []


COMMAND = [sys.executable, "-m", "cochsep", "separate", "input=in", "output=out", "device=cpu"]
# It kills itself as it moves a file into place, once the journal says that a recording is done.
KILLED = """
import os, pathlib, signal, sys
from cochsep.cli.main import main
def watch(event, arguments):
    if event in ("os.rename", "os.link"):
        if any(b'"ok"' in one.read_bytes() for one in pathlib.Path("out/.cochsep").glob("*.jsonl")):
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""


def test_after_kill_9_the_same_command_does_only_the_rest(cochsep, speech, bundled):
    Path("in").mkdir()
    for index in range(16):
        soundfile.write(f"in/{index}.wav", speech[: 40_000 + 500 * index], RATE, "FLOAT")
    process = subprocess.run([sys.executable, "-c", KILLED, *COMMAND[3:]], check=False)
    assert process.returncode == -signal.SIGKILL
    before = {path: path.stat().st_ino for path in Path("out").glob("*/rest.wav")}
    assert 0 < len(before) < 16

    assert "already done" in cochsep(*COMMAND[3:]).out
    assert any(path.stat().st_ino == inode for path, inode in before.items())
    assert [row["status"] for row in rows("out").values()] == ["ok"] * 16
    assert not list(Path("out").glob("[!.]*/.*"))
    for index in (0, 15):
        mask = bundled(speech[: 40_000 + 500 * index], RATE).masks["unvoiced"].numpy()
        assert (np.load(f"out/{index}/analysis.npz")["mask_unvoiced"] != mask).mean() < 1e-3


def test_a_sweep_over_shards_fills_one_folder_although_one_of_them_fails(cochsep, clip):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    for name in "abcd":
        clip(f"in/{name}.wav")
    Path("in/e.wav").write_text("no sound here")
    keys = ["-m", "shards=2", "shard=range(2)", "launcher=joblib", "launcher.n_jobs=2"]
    done = subprocess.run([*COMMAND, *keys], capture_output=True, text=True)
    assert done.returncode == 1
    assert "e.wav: is not audio" in done.stderr
    assert [row["status"] for row in rows("out").values()] == ["ok"] * 4 + ["error"]
    assert Path("out/rest.scp").read_text().split()[::2] == list("abcd")


def test_a_disk_that_takes_no_more_stops_the_run_with_one_line(cochsep, clip):
    clip("in/a.wav"), clip("in/b.wav")
    # Under the limit, Python would leave truncated bytecode behind; hence -B.
    limited = ["sh", "-c", 'ulimit -f 32; exec "$@"', "sh", COMMAND[0], "-B", *COMMAND[1:]]
    done = subprocess.run(limited, capture_output=True, text=True)
    (line,) = complaints(done.stderr)
    assert done.returncode == 1
    assert "out: cannot be written (File too large)" in line
    assert not list(Path("out").rglob("*.wav"))
    assert "Separated 2 of 2" in cochsep(*COMMAND[3:]).out


def test_inputs_and_other_models_results_are_never_overwritten(cochsep, clip, paper_model):
    clip("in/a.wav"), clip("in/a/rest.wav")
    assert "would be overwritten" in cochsep("separate", "input=in", "output=in").err
    assert cochsep("separate", "input=in/a.wav", "output=out").status == 0
    assert (
        "another model"
        in cochsep("separate", "input=in/a.wav", "output=out", f"model={paper_model}").err
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("separate input=gone.wav output=o", "gone.wav: does not exist"),
        ("separate input=notes.wav output=o", "notes.wav: is not audio"),
        ("separate input=notes.txt output=o", "notes.txt: is not audio"),
        ("separate input=a.wav", "output= is required"),
        ("separate input=a.wav output=notes.txt/o", "Not a directory"),
        ("separate input=a.wav output=o modle=x", "modle is not a setting"),
        ("separate input=a.wav output=o model=gone", "gone: does not exist"),
        ("separate input=a.wav output=o task=song", "task must be one of"),
        ("separate input=a.wav output=o device=cuda:99", "GPUs"),
        ("separate input=a.wav output=o plot=maybe", "plot"),
        ("separate input=a.wav output=o shard=2 shards=2", "shard must be from 0 to 1"),
        ("separate input=a.wav output=o format=mp3", "wav32, wav16, flac"),
        ("separate input=a.wav output=o layout=flat", "folders, librimix"),
        ("separate input=a.wav output=o save=[audio,masks]", "not masks"),
        ("separate input=a.wav output=o save=decisions task=stops", "needs a model with SVMs"),
        ("separate input=a.wav output=o channel=1", "has no channel=1"),
        ("separate a.wav", "'a.wav' is not of the form key=value"),
        ("separate --input a.wav", "'--input' is not of the form key=value"),
        ("evaluate mixtures=. output=o mixing.snr_db=3", "goes with corpus="),
        ("evaluate corpus=. output=o +pitch.sharpness=3", "pitch=network"),
        ("train corpus=. output=o features=[pitch,mfcc]", "not mfcc"),
        ("train corpus=. output=o svm.c=1", "svm.c is not a setting"),
        ("train corpus=. output=o +svm.c=1", "svm.c is not a setting"),
        ("train corpus=. output=o svm.C=-1", "svm.C must be a positive number"),
        ("train corpus=. output=o svm.C=1,2", "Add -m"),
        ("train corpus=. output=o svm.solver=fast", "svm.solver must be one of"),
        ("train corpus=. output=o recipe=best", "default, paper"),
        ("train corpus=. output=o", "one speaker folder"),
        ("train output=o", "corpus= or mixtures="),
        ("evaluate mixtures=. output=o", "needs s1/"),
        ("mix corpus=gone output=o", "gone: does not exist"),
        ("seperate", "not a verb"),
    ],
)
def test_a_mistake_gives_one_line_with_its_cause(cochsep, clip, arguments, cause):
    clip("a.wav")
    for name in ("notes.wav", "notes.txt"):
        Path(name).write_text("no sound here")
    outcome = cochsep(*arguments.split())
    assert outcome.status == 1
    (line,) = complaints(outcome.err)
    assert cause in line


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("svm.safetensors", lambda data: data[:-100]),
        ("network.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("model.json", lambda data: data[:200]),
        ("model.json", lambda data: b"[]"),
        ("model.json", lambda data: data.replace(b'"channels": 128', b'"channels": 64')),
        ("model.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 2')),
        ("model.json", lambda data: data.replace(b'"learned": 1', b'"learned": 2')),
    ],
)
def test_a_damaged_model_gives_one_line_that_names_the_file(cochsep, clip, name, damage):
    path = shutil.copytree(PRETRAINED / "unvoiced", Path("model")) / name
    path.write_bytes(damage(path.read_bytes()))
    outcome = cochsep("separate", f"input={clip('a.wav')}", "output=o", "model=model")
    (line,) = complaints(outcome.err)
    assert outcome.status == 1
    assert name in line


def test_help_does_not_import_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "cochsep", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "solver: compact" in done.stdout
    assert " torch\n" not in done.stderr


def test_separate_imports_nothing_that_only_draws_scores_or_trains(clip, tmp_path):
    code = "import sys; from cochsep.cli.main import main; assert not main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "separate", f"input={clip('a.wav')}", "output=o"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    modules = done.stdout.split()
    slow = {"matplotlib", "jinja2", "scipy", "sklearn", "tensorboard", "cochsep.learning"}
    assert "torch" in modules
    assert slow.isdisjoint(modules)
