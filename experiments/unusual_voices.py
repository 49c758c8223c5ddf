"""Score the denoiser on song, whispers and speech over rumble, and on held vowels.

    python experiments/unusual_voices.py DATA/room/test

The first three are made of each speaker of the corpus, and the vowels are synthetic. The rumble is
as loud as the speech, and the other voices lie 40 dB above white noise. All are made with Praat and
SciPy, and not with the vocoder that the denoiser learned from. This script needs
``pip install ".[benchmark]"``.

Both ways of remaking a voice add rumble of their own, and some recordings have it already. The
denoiser removes that, which the score counts as an error. So each condition is scored twice: with
the voice as it was made, and with the voice high-passed at 70 Hz before anything is added to it.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import parselmouth
import torch
from numpy.random import Generator
from parselmouth.praat import call
from scipy.linalg import solve_toeplitz
from scipy.signal import butter, lfilter, sosfilt, sosfiltfilt

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import read_corpus
from cochsep.scoring.metrics import si_snr_db

NOTES_HZ = np.array([330.0, 349.2, 392.0, 440.0, 493.9, 523.3])
NOTE_S = 0.7
SLOWER = 2.5
FRAME, ORDER = 400, 18
# Typical of the vowels in "hod", "heed", "who'd", "head" and "hawed".
FORMANTS_HZ = [
    (750, 1150, 2600),
    (300, 2400, 3100),
    (330, 900, 2400),
    (560, 2000, 2700),
    (580, 870, 2550),
]


def sing(speech: np.ndarray, notes_hz: np.ndarray, rng: Generator) -> np.ndarray:
    """Slow the speech down, and put it on random notes, by overlap-add."""
    sound = parselmouth.Sound(speech, SAMPLE_RATE)
    slow = call(sound, "Lengthen (overlap-add)", 75, 600, SLOWER)
    manipulation = call(slow, "To Manipulation", 0.01, 75, 600)
    melody = call("Create PitchTier", "melody", 0, slow.duration)
    for start_s in np.arange(0, slow.duration, NOTE_S):
        hz = float(rng.choice(notes_hz))
        for time_s in (start_s + 0.03, start_s + NOTE_S - 0.03):
            call(melody, "Add point", time_s, hz)
    call([melody, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0]


def whisper(speech: np.ndarray, rng: Generator) -> np.ndarray:
    """Pass noise through each frame's linear predictor, at the frame's level."""
    window, made = np.hanning(FRAME), np.zeros_like(speech)
    for start in range(0, len(speech) - FRAME, FRAME // 2):
        frame = speech[start : start + FRAME] * window
        lags = np.correlate(frame, frame, "full")[FRAME - 1 : FRAME + ORDER]
        lags[0] = lags[0] * 1.0001 + 1e-12
        predictor = solve_toeplitz(lags[:-1], lags[1:])
        breath = lfilter([1], [1, *-predictor], rng.standard_normal(2 * FRAME))[FRAME:] * window
        made[start : start + FRAME] += breath * frame.std() / breath.std()
    return made


def held_vowel(rng: Generator) -> np.ndarray:
    """Hold a synthetic vowel for 4 s, with a pitch that drifts and may have a vibrato."""
    time_s = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    drift = rng.uniform(0, 0.012) * np.interp(time_s, np.linspace(0, 4, 20), rng.normal(size=20))
    vibrato = rng.choice([0, 0, 0.02]) * np.sin(2 * np.pi * 5.5 * time_s)
    hz = 95 * 4 ** rng.random() * (1 + drift + vibrato)
    orders = np.arange(1, int(SAMPLE_RATE / 2 / hz.max()))[:, None]
    phases = 2 * np.pi * orders * np.cumsum(hz) / SAMPLE_RATE
    vowel = (np.sin(phases) / orders ** rng.uniform(0.5, 1.5)).sum(0)
    for formant_hz in (*rng.choice(FORMANTS_HZ), 3500):
        pole = np.exp(np.pi * (2j * formant_hz - 50 - 0.04 * formant_hz) / SAMPLE_RATE)
        vowel = lfilter([1], np.poly([pole, pole.conjugate()]).real, vowel)
    fade = np.minimum(1, np.minimum(time_s, 4 - time_s) / 0.05)
    return np.pad(0.05 * fade * vowel / vowel.std(), SAMPLE_RATE // 2)


def conditions(speech: np.ndarray, rng: Generator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Give each condition's voice, and its noise for a voice at RMS 1."""

    def over_hiss(voice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return voice, 0.01 * rng.standard_normal(len(voice))

    rumble = sosfilt(butter(4, 40, fs=SAMPLE_RATE, output="sos"), rng.standard_normal(len(speech)))
    return {
        "sung at 330 to 523 Hz": over_hiss(sing(speech, NOTES_HZ, rng)),
        "sung an octave lower": over_hiss(sing(speech, NOTES_HZ / 2, rng)),
        "whispered": over_hiss(whisper(speech, rng)),
        "over rumble below 40 Hz": (speech, rumble / rumble.std()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", type=Path, help="in place of the bundled one")
    parser.add_argument("--task", default="speech", choices=["speech", "stops"])
    parser.add_argument("--speakers", type=int, default=8)
    parser.add_argument("--vowels", type=int, default=40)
    args = parser.parse_args()

    separator, rng = Separator.load(args.task, args.model, "cpu"), np.random.default_rng(0)
    high_pass = butter(6, 70, "highpass", fs=SAMPLE_RATE, output="sos")
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def score(voice: np.ndarray, noise: np.ndarray) -> float:
        estimate = separator(voice + voice.std() * noise, SAMPLE_RATE).sources["speech"]
        return round(float(si_snr_db(torch.tensor(voice.copy()), estimate)), 1)

    for clips in list(read_corpus([args.corpus], least=1).values())[: args.speakers]:
        speech = read_clip(clips[0])[: 4 * SAMPLE_RATE].double().numpy()
        for name, (made, noise) in conditions(speech, rng).items():
            for kind, voice in (("as_made", made), ("high_passed", sosfiltfilt(high_pass, made))):
                scores[name][kind].append(score(voice, noise))
    for vowel in (held_vowel(rng) for _ in range(args.vowels)):
        scores["held vowels"]["as_made"].append(score(vowel, 0.01 * rng.normal(size=len(vowel))))
    for name, kinds in scores.items():
        print(json.dumps({"condition": name} | {kind: sorted(kinds[kind]) for kind in kinds}))


if __name__ == "__main__":
    main()
