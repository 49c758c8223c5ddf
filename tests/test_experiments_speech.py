"""The denoiser's scripts in experiments/ run at a tiny size, on recordings made here."""

import json
from pathlib import Path

import soundfile
import torch

from cochsep.corpora.demo import CLIPS
from cochsep.formats.audio import read_speech
from tests.conftest import run_command
from tests.signals import RATE, noise


def put(path, waveform):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform.numpy(), RATE, "FLOAT")


def test_only_recordings_with_a_low_floor_that_is_not_gated_are_chosen(script):
    spoken = (torch.arange(2 * RATE) < RATE) * noise(2 * RATE)
    for name, floor_db in {"noisy": -20, "clean": -50, "gated": -90}.items():
        put(f"all/ann/{name}.wav", 0.1 * (spoken + 10 ** (floor_db / 20) * noise(2 * RATE, seed=1)))
    script("choose_clean_speech.py", "all", "chosen")
    assert [path.name for path in Path("chosen").rglob("*.wav")] == ["clean.wav"]


def test_the_bundled_denoiser_keeps_song_whispers_and_held_vowels_and_drops_rumble(script):
    put("speech/ann/take.wav", read_speech(CLIPS / "talker1.flac")[: 3 * RATE // 2])
    printed = script("unusual_voices.py", "speech", "--vowels", "12")
    *rows, vowels = map(json.loads, printed.splitlines())
    high, low, whispered, over_rumble = (row["high_passed"][0] for row in rows)
    assert min(high, low, over_rumble) > 20
    assert whispered > 15
    assert min(vowels["as_made"]) > 20


def test_bundling_keeps_each_file_once_and_gives_stops_the_new_last_stage(script, labelled):
    keys = ["network.steps=1", "network.batch_size=1", "mixing.count=1", "mixing.snr_db=5"]
    assert run_command("train", "task=speech", *labelled[1:], *keys, "output=run") == 0
    script("bundle_denoiser.py", "run", "--into", "new")
    speech, stops = (
        json.loads(Path(f"new/{n}/model.json").read_text()) for n in ("speech", "stops")
    )
    assert speech["sha256"].items() <= stops["sha256"].items()
    names = sorted(path.stem for path in Path("new").rglob("*.safetensors"))
    assert names == sorted(stops["sha256"])
