"""Training the stops task's networks on scenes."""

import json
from pathlib import Path
from random import Random

import pytest
import soundfile
import torch
from safetensors.torch import load_file

from cochsep.corpora.noisy import Utterance
from cochsep.scenes.rendering import render
from cochsep.scenes.training_data import TrainingData
from cochsep.settings.refiner import SceneSettings
from cochsep.tasks.stops.examples import LabelledScenes
from tests.signals import RATE, noise

SMALL = ["mixing.count=1", "mixing.snr_db=9", "refiner.train=true"]
SMALL += [
    "refiner.steps=2",
    "refiner.batch_size=1",
    "refiner.band_width=4",
    "refiner.frame_width=4",
]


def test_the_labels_follow_a_scenes_speed_and_place(tmp_path):
    wave, path = torch.zeros(3 * RATE), tmp_path / "burst.wav"
    wave[24000:24480] = 0.2 * noise(480)
    soundfile.write(path, wave.numpy(), RATE)
    (tmp_path / "burst.phn").write_text("0 24000 tcl\n24000 24480 t\n24480 48000 h#\n")
    scenes = TrainingData([tmp_path], {"ann": [path]}, {}, {}).scenes(SceneSettings(0, 0, 1, 0), 1)
    phones = Utterance("ann", path, tmp_path / "burst.phn").read()[1]
    labelled = LabelledScenes(scenes, lambda _: phones)
    batch = labelled.draw(6, Random(0))
    size = render(batch.spec).talkers[:, 0].abs()
    starts = (size > 0.3 * size.amax(1, keepdim=True)).byte().argmax(1) / 160
    assert (batch.onset.argmax(1) - starts).abs().max() < 0.7
    assert not batch.manner.gather(1, batch.onset.argmax(1, keepdim=True) + 1).any()


def test_both_networks_learn_in_rooms_and_the_last_can_go_on(cochsep, labelled, rooms, corpus):
    network = ["network.train=true", "network.steps=1", "network.batch_size=2", "bank.channels=16"]
    keys = ["train", *labelled, *SMALL, f"rooms={rooms}"]
    outcome = cochsep(*keys, *network, f"more_speech={corpus}", "output=a")
    assert outcome.status == 0, outcome.err
    data = json.loads(Path("a/model.json").read_text())["data"]
    (held,), (kept,) = data["development"]["speakers"], data["network"]["speakers"]
    assert {held, kept} == {"ann", "bea"}
    # One of the eight further speakers only watches the training.
    assert [name[:5] for name in data["refiner"]["speakers"]] == [kept, *["voice"] * 7]
    assert data["network"]["rooms"] == data["refiner"]["rooms"] == ["echo.wav"]

    keys.append("start=a")
    assert "bank.*" in cochsep(*keys, "bank.channels=128", "output=b").err
    assert cochsep(*keys, "refiner.learning_rate=1e-6", "output=b").status == 0
    for part in ("network", "detector"):
        assert (
            Path(f"a/{part}.safetensors").read_bytes() == Path(f"b/{part}.safetensors").read_bytes()
        )
    first, second = (load_file(f"{name}/refiner.safetensors")["output.bias"] for name in "ab")
    moved = json.loads(Path("b/model.json").read_text())["kept"]["refiner"]["step"] > 0
    assert (first - second).abs().max() < 1e-5
    assert torch.equal(first, second) != moved
    assert "voice7" in Path("b/model.json").read_text()
    assert json.loads(Path("b/model.json").read_text())["data"]["detector"]["speakers"] == [held]

    resized = cochsep(*keys, "refiner.cell_width=4", "output=c")
    assert resized.status == 0
    assert "its refiner has other sizes, so a new one is trained" in resized.err
    assert Path("a/network.safetensors").read_bytes() == Path("c/network.safetensors").read_bytes()
    untrained = ["train", *labelled, "refiner.cell_width=0", "start=c", "output=d"]
    assert "these sizes. Train a new one, with refiner.train=true." in cochsep(*untrained).err


@pytest.mark.parametrize("key", ["more_speech", "more_noise"])
def test_material_that_would_not_be_used_is_refused(cochsep, labelled, corpus, key):
    assert "has no effect" in cochsep("train", *labelled, f"{key}={corpus}", "output=m").err
