"""Simulate unedited recordings with known turns, for ``talkers_turns.py`` to score.

Each kind gets a folder in ``OUTPUT/audio``, and one in ``OUTPUT/truth`` for its turns and sources.

Everyone in a recording shares its room and its noise, and a reader of LibriSpeech keeps to one
chapter. A turn is up to 5 s of an utterance. Its true speech is where the dry
sound is within 30 dB of its mean power, with pauses under 0.3 s bridged.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from random import Random
from typing import NamedTuple

import soundfile
import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE
from cochsep.auditory.regions import run_lengths
from cochsep.corpora.augmentation import at_power_of, band_gain, filtered, mild_noise
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.noises import excerpt, read_noises
from cochsep.corpora.rooms import read_rooms, reverberate
from cochsep.corpora.sexes import read_sexes
from cochsep.formats.audio import read_speech
from cochsep.formats.rttm import rttm

LEVEL = 0.03
TELEPHONE = torch.tensor([300.0, 3400.0, 30.0, 200.0])
RINGING_HZ = ((440, 480), (400, 450), (425,))  # In North America, Britain and most of Europe.


class Trial(NamedTuple):
    """A recording, and the truth about it."""

    waveform: Tensor
    """``(samples,)``, or ``(2, samples)`` for a stereo call."""
    sources: Tensor
    """Each person with their echoes, ``(people, samples)``."""
    speaking: Tensor
    """``(people, frames)``."""


def frame_powers(waveform: Tensor) -> Tensor:
    """Give the mean power of each 10 ms of ``(..., samples)``."""
    return waveform.unflatten(-1, (-1, HOP_SAMPLES)).square().mean(-1)


def true_speech(dry: Tensor) -> Tensor:
    """Mark the frames of one turn."""
    powers = frame_powers(dry)
    loud = F.pad(powers > 1e-3 * powers.mean(), (30, 30))
    return (run_lengths(~loud) < 30)[30:-30]


def chapter(path: Path) -> str:
    """Give the chapter in a LibriSpeech name, and nothing for any other name."""
    return match[1] if (match := re.match(r"\d+-(\d+)-\d{4}", path.name)) else ""


class Simulator:
    """Makes each kind of recording, from a seeded generator."""

    def __init__(self, corpora: Sequence[Path], rooms: Path, noise: Path, music: Path) -> None:
        self.corpora = [read_corpus([root]) for root in corpora]
        self.sexes = read_sexes([name for one in self.corpora for name in one], corpora, None)
        self.rooms = list(read_rooms(rooms, CorpusCheck()).values())
        self.noises, self.music = (list(read_noises(one).values()) for one in (noise, music))
        self.rng = Random(0)

    def people(self, count: int, same_sex: bool = False) -> list[Iterator[Path]]:
        """Choose people of one corpus, and give each one's utterances."""
        rng = self.rng
        corpora = [one for one in self.corpora if len(one) >= count]
        corpus = rng.choice([one for one in corpora if not same_sex or self.sexes.keys() & one])
        names = rng.sample(sorted(corpus), count)
        while same_sex and len({self.sexes.get(name, name) for name in names}) > 1:
            names = rng.sample(sorted(corpus), count)
        supplies = []
        for name in names:
            chosen = chapter(rng.choice(corpus[name]))
            paths = [path for path in corpus[name] if chapter(path) == chosen]
            supplies.append(cycle(rng.sample(paths, len(paths))))
        return supplies

    def utterance(self, path: Path, longest_s: float) -> Tensor:
        """Read the start of a file, up to the faintest moment of its last second."""
        speech = read_speech(path)
        speech = speech[: len(speech) // HOP_SAMPLES * HOP_SAMPLES]
        powers, frames = frame_powers(speech), round(longest_s * FRAME_RATE)
        first = max(0, int((powers > 0.01 * powers.mean()).byte().argmax()) - 10)
        if len(powers) > (last := first + frames):
            last += int(powers[last - FRAME_RATE : last].argmin()) - FRAME_RATE
        speech = speech[first * HOP_SAMPLES : last * HOP_SAMPLES]
        return LEVEL * speech / speech.std()

    def talk(
        self,
        people: list[Iterator[Path]],
        order: Sequence[int],
        *,
        room: bool = False,
        overlaps: bool = False,
        pause: tuple[int, float] = (-1, 0.0),
    ) -> Trial:
        """Let people speak in this order, with a ``pause`` of some seconds before one turn."""
        rng, placed, end = self.rng, [], 0
        gains = [10 ** (rng.uniform(-3, 3) / 20) for _ in people]
        for turn, person in enumerate(order):
            speech = gains[person] * self.utterance(next(people[person]), rng.uniform(2, 5))
            early = overlaps and turn and person != order[turn - 1] and rng.random() < 0.4
            gap_s = -rng.uniform(0.3, 1.0) if early else rng.uniform(0, 0.6)
            start = max(0, end + round(FRAME_RATE * (pause[1] if turn == pause[0] else gap_s)))
            placed.append((person, start, speech))
            end = max(end, start + len(speech) // HOP_SAMPLES)
        sources = torch.zeros(len(people), (end + 30) * HOP_SAMPLES)
        speaking = torch.zeros(len(people), end + 30, dtype=torch.bool)
        for person, start, speech in placed:
            sources[person, start * HOP_SAMPLES :][: len(speech)] += speech
            speaking[person, start:][: len(speech) // HOP_SAMPLES] |= true_speech(speech)
        if room:
            sources = at_power_of(reverberate(sources, rng.choice(self.rooms)), sources)
        return Trial(sources.sum(0), sources, speaking)

    def noisy(self, trial: Trial, least_db: float = 20) -> Trial:
        """Add a recorded noise or a steady hiss, up to 45 dB below the speech."""
        rng, shape = self.rng, trial.waveform.shape
        if rng.random() < 0.5:
            noise = excerpt(rng.choice(self.noises), shape.numel(), rng)
        else:
            noise = mild_noise(torch.ones(shape.numel()), rng)
        gain = LEVEL * 10 ** (-rng.uniform(least_db, 45) / 20) / noise.std()
        return trial._replace(waveform=trial.waveform + gain * noise.view(shape))

    def conversation(self, count: int, turns: int, room: bool) -> Trial:
        """Give everyone so many turns, in a random order and with some overlap."""
        order = [person for _ in range(turns) for person in self.rng.sample(range(count), count)]
        return self.noisy(self.talk(self.people(count), order, room=room, overlaps=True))

    def paused(self, count: int) -> Trial:
        """Put 15 to 40 s of faint noise before or among two turns of each person."""
        order = [*range(count)] * 2
        pause = self.rng.choice((0, count)), self.rng.uniform(15, 40)
        return self.noisy(self.talk(self.people(count), order, pause=pause), 30)

    def on_hold(self, ringing: bool) -> Trial:
        """Let one person speak on the telephone, after a ringing tone or around some music."""
        trial = self.talk(self.people(1), [0] * 3, pause=(0, 8) if ringing else (1, 8))
        waits = run_lengths(frame_powers(trial.waveform) == 0) > 7 * FRAME_RATE
        time_s = torch.arange(len(trial.waveform)) / SAMPLE_RATE
        tone = sum(torch.sin(2 * torch.pi * hz * time_s) for hz in self.rng.choice(RINGING_HZ))
        music = excerpt(self.rng.choice(self.music), len(time_s), self.rng)
        sound = tone * (time_s % 4 < 1.5) if ringing else music
        waveform = trial.waveform + 0.5 * LEVEL * sound / sound.std() * waits.repeat_interleave(
            HOP_SAMPLES
        )
        return self.noisy(telephone(trial._replace(waveform=waveform)), 30)

    def nobody(self, sounds: Sequence[Tensor], number: int) -> Trial:
        """Take 8 s of each sound in turn."""
        sound = excerpt(sounds[number % len(sounds)], 8 * SAMPLE_RATE, self.rng)
        silent = torch.zeros(0, 8 * FRAME_RATE, dtype=torch.bool)
        return Trial(LEVEL * sound / sound.std(), torch.zeros(0, len(sound)), silent)

    def call(self) -> Trial:
        """Put two people of one sex on a telephone channel each."""
        trial = telephone(self.talk(self.people(2, same_sex=True), [0, 1] * 3, overlaps=True))
        return self.noisy(trial._replace(waveform=trial.sources), 30)

    def kinds(self) -> dict[str, tuple[float, Callable[[int], Trial]]]:
        """Give each kind's share of the count, and what makes its recording of some number."""

        def mixed(number: int, room: bool) -> Trial:
            return self.conversation(1 + number % 5, (5, 4, 3, 2, 2)[number % 5], room)

        def dialogue() -> Trial:
            return self.talk(self.people(2, same_sex=True), [0, 1] * 4)

        return {
            "two, long pause": (0.5, lambda n: self.paused(2)),
            "one, long pause": (0.25, lambda n: self.paused(1)),
            "one, after ringing": (0.25, lambda n: self.on_hold(ringing=True)),
            "one, hold music": (0.25, lambda n: self.on_hold(ringing=False)),
            "noise alone": (1, lambda n: self.nobody(self.noises, n)),
            "music alone": (1, lambda n: self.nobody(self.music, n)),
            "same-sex dialogue": (1, lambda n: dialogue()),
            "same-sex dialogue, telephone": (0.5, lambda n: telephone(dialogue())),
            "one, in a room": (
                1,
                lambda n: self.talk(self.people(1), [0] * (1 + n % 6), room=True),
            ),
            "two, a turn each": (1, lambda n: self.conversation(2, 1, room=n % 2 == 1)),
            "three or four": (1, lambda n: self.conversation(3 + n % 2, 4, room=n % 4 > 1)),
            "one to five, dry": (1, lambda n: mixed(n, room=False)),
            "one to five, in rooms": (1, lambda n: mixed(n, room=True)),
            "four minutes": (0.1, lambda n: self.conversation(2 + n % 4, 72 // (2 + n % 4), n % 2)),
            "an hour": (0.03, lambda n: self.conversation(4, 280, room=n % 2 == 1)),
            "stereo call": (0.5, lambda n: self.call()),
        }

    def trials(self, kind: str, count: int) -> Iterator[Trial]:
        """Make one kind's recordings. They do not depend on which other kinds are made."""
        (share, make), self.rng = self.kinds()[kind], Random(kind)
        return map(make, range(round(share * count)))


def telephone(trial: Trial) -> Trial:
    """Keep 300 to 3400 Hz."""
    waveform, sources = (filtered(one, lambda hz: band_gain(TELEPHONE, hz)) for one in trial[:2])
    return Trial(waveform, sources, trial.speaking)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+", help="trees of speaker folders")
    for name in ("rooms", "noise", "music", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--count", type=int, default=60, help="of the main kinds; others get fewer")
    args = parser.parse_args()
    simulator = Simulator(args.corpora, args.rooms, args.noise, args.music)
    for kind in simulator.kinds():
        audio, truth = (
            args.output / part / re.sub(r"\W+", "-", kind) for part in ("audio", "truth")
        )
        audio.mkdir(parents=True)
        truth.mkdir(parents=True)
        for number, (waveform, sources, speaking) in enumerate(simulator.trials(kind, args.count)):
            soundfile.write(audio / f"{number}.wav", waveform.t(), SAMPLE_RATE, "FLOAT")
            if len(sources) == 2:
                soundfile.write(truth / f"{number}.wav", sources.T, SAMPLE_RATE, "FLOAT")
            people = {f"person{row}": frames.numpy() for row, frames in enumerate(speaking)}
            turns = rttm(str(number), people, waveform.shape[-1] / SAMPLE_RATE)
            (truth / f"{number}.rttm").write_text("".join(turns))


if __name__ == "__main__":
    main()
