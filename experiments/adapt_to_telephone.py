"""Adapt the bundled denoiser to telephone speech, and score it before and after on other people.

Every recording is passed through a mobile telephone's channel: 300 to 3400 Hz, at 8 kHz, coded by
GSM 06.10. With ``--overload`` it is also softly clipped, as by an overdriven microphone, and all
goes into the subfolder ``overloaded``. Further arguments are keys for the training.

    python experiments/adapt_to_telephone.py speech/dev noise/train runs/telephone \
        --test speech/test noise/test
"""

import argparse
import sys
from pathlib import Path

import soundfile
import torch

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.cli.dispatch import run_command
from cochsep.corpora.augmentation import band_gain, filtered
from cochsep.formats.audio import read_speech

BAND = torch.tensor([300.0, 3400.0, 16.0, 32.0])  # Its edges in Hz, and how steep they are.
MOST_FILES, LONGEST_S = 24, 5  # Of each folder: two minutes for a speaker.


def by_telephone(source: Path, target: Path, overload: bool) -> Path:
    """Write a tree's recordings as a telephone would deliver them."""
    for folder in sorted({path.parent for path in source.rglob("*.flac")}):
        for path in sorted(folder.glob("*.flac"))[:MOST_FILES]:
            new = (target / path.relative_to(source)).with_suffix(".wav")
            if not new.exists():
                new.parent.mkdir(parents=True, exist_ok=True)
                waveform = read_speech(path)[: LONGEST_S * SAMPLE_RATE]
                waveform = filtered(waveform, lambda hz: band_gain(BAND, hz))
                waveform = resample(waveform, SAMPLE_RATE, 8000)
                if overload:
                    waveform = (2 * waveform / waveform.std()).tanh()
                soundfile.write(
                    new, (0.5 * waveform / waveform.abs().max()).numpy(), 8000, "GSM610"
                )
    return target


def main() -> int:
    """Train; and with a test set, score both models and rank them with paired intervals."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("speech", "noise", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--test", nargs=2, type=Path, metavar=("SPEECH", "NOISE"))
    parser.add_argument("--count", type=int, default=40, help="test mixtures at each SNR")
    parser.add_argument("--overload", action="store_true")
    asked, keys = parser.parse_known_args()
    if asked.overload:
        asked.output /= "overloaded"

    def data(name: str, speech: Path, noise: Path) -> list[str]:
        pairs = {"corpus": speech, "noise": noise}.items()
        into = asked.output / name
        return [f"{key}={by_telephone(tree, into / key, asked.overload)}" for key, tree in pairs]

    model, scores = asked.output / "-".join(["model", *keys]), asked.output / "scores"
    commands = [
        [
            "train",
            "task=speech",
            *data("train", asked.speech, asked.noise),
            *keys,
            f"output={model}",
        ]
    ]
    if asked.test:
        test = [
            "evaluate",
            "task=speech",
            *data("test", *asked.test),
            f"mixing.count={asked.count}",
        ]
        commands += [
            [*test, f"output={scores / 'bundled'}"],
            [*test, f"model={model}", f"output={scores / 'adapted'}"],
            ["report", f"input={scores}"],
        ]
    return int(any(map(run_command, commands)))


if __name__ == "__main__":
    sys.exit(main())
