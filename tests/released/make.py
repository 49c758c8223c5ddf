"""Write a tiny one of each kind of folder that users keep, and what its models give.

It is for released code, and uses only what that release documents. The folder's name is the
release's commit:

    PYTHONPATH=<a checkout of it> python tests/released/make.py tests/released/stored/9695377

Never run it with later code to make a test pass. Under another parent folder it serves to compare
trainings, since a model's id is a hash of its weights and settings.
"""

import json
import os
import shutil
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import soundfile
import torch

import cochsep
from cochsep import Separator
from cochsep.auditory.periphery import Periphery

RATE = 16_000
PACKAGE = Path(cochsep.__file__).parent
CLIPS = PACKAGE / "pretrained/demo"
HERE = "@HERE@"
"""Stands for the absolute path of the folder, in the files that hold it."""

_SVMS = "svm.C=1 svm.gamma=0.01 svm.vectors=12 development_share=0.3"
_NETWORK = (
    "bank.channels=32 network.train=true network.pitch_width=4 network.band_width=4 "
    "network.frame_width=8 network.steps=120 network.batch_size=1 "
    "network.uses=4 network.learning_rate=0.02"
)
_STOPS = "task=stops corpus=labelled noise=noise"
_IN_NOISE = "mixing.count=2 mixing.snr_db=[30,20]"
_TALKERS = "task=talkers corpus=speech unvoiced=models/unvoiced_default mixing.count=1"
_REFINER = (
    "refiner.train=true refiner.window_samples=384 refiner.band_width=4 refiner.frame_width=4 "
    "refiner.steps=20 refiner.batch_size=1"
)
_VOICES = "voices.train=true voices.width=8 voices.steps=20 voices.batch_size=1"
_MODELS = {
    "unvoiced_default": f"corpus=speech mixing.count=6 training_pitch=reference {_NETWORK} {_SVMS}",
    "unvoiced_paper": "corpus=speech recipe=paper features=all bank.channels=8 mixing.count=6 "
    "tandem.train=true tandem.mixtures=3 tandem.steps=200 tandem.coherence=0.2 "
    f"tandem.min_channels=2 {_SVMS}",
    "stops_default": f"{_STOPS} {_IN_NOISE} {_NETWORK} false_stops_per_minute=120",
    "stops_paper": f"{_STOPS} recipe=paper bank.channels=50 onsets.min_channels=4",
    "talkers_default": f"{_TALKERS} network.train=true network.band_width=4 network.voice_width=8 "
    "network.steps=10 network.batch_size=1",
    "talkers_paper": f"{_TALKERS} recipe=paper",
}
MODELS = tuple(_MODELS)
_COMMANDS = {
    **{name: f"train {keys} output=models/{name} cache=cache" for name, keys in _MODELS.items()},
    "separate": "separate input=speech/voice0 model=models/unvoiced_default output=separated "
    "save=[audio,analysis,decisions,pitchtier,textgrid]",
    "evaluate": "evaluate corpus=speech model=models/unvoiced_default mixing.count=2 "
    "allow_heard=true output=scores cache=cache",
    "sweep": "train -m corpus=speech recipe=paper features=pitch bank.channels=3 "
    f"pitch.one_pitch_bonus=-20,0 mixing.count=4 {_SVMS} output=sweep cache=cache",
}


def _with_keys(**more):
    return {name: f"{command} {more.get(name, '')}" for name, command in _COMMANDS.items()}


RELEASES = {
    "7a15495": _with_keys(
        unvoiced_default="network.variants=2",
        stops_default="network.variants=2",
        stops_paper=_IN_NOISE,
    ),
    "9695377": _with_keys(
        stops_default=_REFINER, talkers_default=f"{_REFINER} refiner.cell_width=4 {_VOICES}"
    )
    | {
        "turns": "separate input=speech/voice1 model=models/talkers_default output=turns "
        "save=[audio,analysis,rttm] format=flac",
        "evaluate_stops": f"evaluate {_STOPS} {_IN_NOISE} model=models/stops_default "
        "allow_heard=true output=scores_stops cache=cache",
    },
}
"""The commands that made each release's folders. 7a15495 is version 0.1.0."""


def arguments(release, name):
    return [*RELEASES[release][name].split(), "device=cpu"]


def add_labelled_speech(folder):
    """Give two speakers the demo's labelled clip, which is too large to store again."""
    for speaker in ("ann", "bea"):
        (folder / "labelled" / speaker).mkdir(parents=True)
        for suffix in (".flac", ".phn"):
            shutil.copy(CLIPS / f"talker1{suffix}", folder / "labelled" / speaker / f"take{suffix}")


def demo_mixture(task):
    """The demo's talkers at equal levels or, for stops, the first 30 dB above the second."""
    clips = [soundfile.read(CLIPS / f"talker{n}.flac")[0] for n in (1, 2)]
    first, second = (clip[: min(map(len, clips))] for clip in clips)
    gain = first.std() / second.std() * (0.03 if task == "stops" else 1)
    return torch.tensor(first + gain * second, dtype=torch.float32)


@torch.no_grad()
def outputs(separator):
    """Give all that a model returns for the demo mixture, with the large arrays thinned out."""
    wave = demo_mixture(separator.card["settings"]["task"])
    result = separator(wave, RATE)
    found = {"pitch_hz": result.pitch_hz}
    found |= {f"source_{name}": one[::31] for name, one in result.sources.items()}
    for kind, arrays in (("mask", result.masks), ("decisions", result.decisions)):
        # With a prime step, every channel and every frame has its turn.
        found |= {f"{kind}_{k}": a.flatten()[:: 7 if len(a) > 8 else 1] for k, a in arrays.items()}
    found |= {f"times_{name}": times for name, times in result.event_times_s.items()}
    if separator.card["settings"].get("tandem", {}).get("train"):
        analyser = separator.model.analyser
        voices = analyser.tandem(analyser.tandem.observe(Periphery(analyser.bank, wave[None])))
        found |= {"pitch_tandem": voices.pitch_hz, "mask_tandem": voices.masks}
    return {name: array.float().numpy() for name, array in found.items()}


def _write_inputs():
    sys.path.append(str(Path(__file__).parents[1]))
    from signals import noise, talker

    for speaker in range(6):
        Path(f"speech/voice{speaker}").mkdir(parents=True)
        soundfile.write(f"speech/voice{speaker}/take.flac", talker(speaker, 0.8).numpy(), RATE)
    Path("noise").mkdir()
    for seed in (1, 2):
        pulses = noise(RATE, seed=seed) * (0.001 + (torch.arange(RATE) % (2500 + 500 * seed) < 600))
        soundfile.write(f"noise/pulses{seed}.flac", 0.1 * pulses.numpy(), RATE)
    add_labelled_speech(Path())


def _write_expected():
    separators = {name: Separator.load(model=f"models/{name}", device="cpu") for name in MODELS}
    Path("expected").mkdir()
    for name, separator in separators.items():
        np.savez_compressed(f"expected/{name}.npz", **outputs(separator))
    ids = {name: separator.card["id"] for name, separator in separators.items()}
    Path("expected/ids.json").write_text(json.dumps(ids, indent=2) + "\n")


def replace_in_files(folder, old, new):
    """Change a path in every text file, and the file's checksum in the ledgers."""
    ledgers = list(folder.rglob("*.ledger"))
    for path in folder.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".scp", ".yaml"):
            before = sha256(path.read_bytes()).hexdigest()
            path.write_text(path.read_text().replace(old, new))
            after = sha256(path.read_bytes()).hexdigest()
            for ledger in ledgers if before != after else ():
                ledger.write_text(ledger.read_text().replace(before, after))


def main(folder):
    from cochsep.cli.main import main as command

    folder.mkdir(parents=True)
    os.chdir(folder)
    _write_inputs()
    for name in RELEASES[folder.name]:
        sys.argv[1:] = arguments(folder.name, name)
        assert command() == 0, name
    _write_expected()
    for scratch in ("cache", "labelled", *folder.glob("models/*/checkpoints")):
        shutil.rmtree(scratch)
    for view in (*folder.glob("**/training/*.png"), *folder.glob("**/index.html")):
        view.unlink()  # They are large, and no command reads them.
    replace_in_files(folder, str(folder), HERE)
    replace_in_files(folder, str(PACKAGE.parent), "/installed")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
