"""Score a talkers model beyond dry mixtures: in rooms and noise, on dialogues, on one talker.

Give speakers who were recorded in one room, so that only their voices tell them apart. A dialogue
has eight utterances, by turns, with nothing between them. The mixture's own SI-SNRi is 0.
"""

import argparse
from collections.abc import Iterator
from itertools import combinations, cycle, islice
from pathlib import Path
from random import Random
from statistics import fmean, median

import torch
import torch.nn.functional as F

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import Mixture, mix, plan_mixtures
from cochsep.corpora.noises import read_noises
from cochsep.corpora.rooms import in_room, read_rooms
from cochsep.corpora.sexes import read_sexes
from cochsep.corpora.surroundings import Surroundings
from cochsep.formats.audio import read_speech
from cochsep.inference.separation import Separation
from cochsep.scoring.metrics import best_order, si_snr_db
from cochsep.settings import MixingSettings
from cochsep.tasks.talkers.measures import both

TURNS = 8
LONG_S = 120


def telephone(mixture: Mixture) -> Mixture:
    """Keep 300 to 3400 Hz of the mixture and of its sources."""
    samples = len(mixture.waveform)
    hz = torch.fft.rfftfreq(2 * samples, 1 / SAMPLE_RATE)
    spectra = torch.fft.rfft(mixture.sources, 2 * samples) * ((hz >= 300) & (hz <= 3400))
    sources = torch.fft.irfft(spectra)[:, :samples]
    return Mixture(sources.sum(0), sources)


def dialogue(voices: list[list[torch.Tensor]], turns: int, rng: Random) -> Mixture:
    """Let any number of people speak in turn, all at one level."""
    supplies = [cycle(rng.sample(utterances, len(utterances))) for utterances in voices]
    people = list(islice(cycle(range(len(voices))), turns))
    said = [next(supplies[person]) for person in people]
    rows = F.one_hot(torch.tensor(people), max(2, len(voices)))
    sources = torch.cat(
        [row[:, None] * one / one.std() for row, one in zip(rows, said, strict=True)], 1
    )
    return Mixture(sources.sum(0), sources)


def conditions(args: argparse.Namespace) -> Iterator[tuple[str, list[Mixture]]]:
    """Make each condition's recordings."""
    corpus, rooms = read_corpus([args.corpus]), read_rooms(args.rooms, CorpusCheck())
    plans = plan_mixtures(corpus, MixingSettings(count=3 * args.count), 0)
    yield "Overlapped, dry", [plan.load() for plan in plans]
    yield "Overlapped, 300 to 3400 Hz", [telephone(plan.load()) for plan in plans]
    for name, around in (
        ("in measured rooms", Surroundings(rooms=rooms)),
        ("noise 10 dB down", Surroundings(noises=read_noises(args.noise))),
    ):
        yield f"Overlapped, {name}", [plan.load() for plan in around.around(plans, 10.0, 0)]

    speech = {name: [*map(read_speech, paths)] for name, paths in sorted(corpus.items())}
    sexes, rng = read_sexes(speech, [args.corpus], None), Random(0)

    def talks(people: int, kinds: int, turns: int, count: int = args.count) -> list[Mixture]:
        groups = [g for g in combinations(speech, people) if len({sexes[s] for s in g}) == kinds]
        chosen = islice(cycle(rng.sample(groups, len(groups))), count)
        return [dialogue([speech[name] for name in group], turns, rng) for group in chosen]

    def placed(mixtures: list[Mixture]) -> list[Mixture]:
        return [in_room(one, [room] * 2) for one, room in zip(mixtures, cycle(rooms.values()))]

    yield "Dialogue, same sex", talks(2, 1, TURNS)
    yield "Dialogue, same sex, in measured rooms", placed(talks(2, 1, TURNS))
    yield "Dialogue, different sex", talks(2, 2, TURNS, -(-args.count // 2))
    yield "One talker, an utterance, in measured rooms", placed(talks(1, 1, 1, 2 * args.count))
    yield "One talker, eight utterances, in measured rooms", placed(talks(1, 1, TURNS))
    yield "Three talkers in turn", talks(3, 2, TURNS + 1, -(-args.count // 2))
    voices = (
        [one.waveform[: LONG_S * SAMPLE_RATE] for one in talks(1, 1, 5 * TURNS, 2)]
        for _ in range(args.count // 5)
    )
    yield "Overlapped for up to two minutes", [mix(*pair) for pair in voices]
    yield "Dialogue, same sex, 300 to 3400 Hz", [*map(telephone, talks(2, 1, TURNS))]


def summary(mixtures: list[Mixture], results: list[Separation]) -> str:
    """Score the recordings of one condition, with one order of the tracks for each."""

    def share(cases: list) -> str:
        return f"{sum(map(bool, cases))} of {len(cases)}"

    people = int(mixtures[0].sources.any(1).sum())
    tracks, parts = [both(result.sources).cpu() for result in results], []
    if people == 1:
        levels = [pair.norm(dim=1) for pair in tracks]
        parts.append(
            f"other track 20 dB down in {share([10 * one.min() <= one.max() for one in levels])}"
        )
    if people == 2:
        gains = [
            float((si_snr_db(true, best_order(true, pair)) - si_snr_db(true, waveform)).mean())
            for (waveform, true), pair in zip(mixtures, tracks, strict=True)
        ]
        parts.append(f"SI-SNRi {fmean(gains):.1f} dB, median {median(gains):.1f}")
        parts.append(f"10 dB or more in {share([gain >= 10 for gain in gains])}")
        parts.append(f"under 0 in {share([gain < 0 for gain in gains])}")
    if results[0].talkers is not None:
        parts.append(f"counted rightly in {share([one.talkers == people for one in results])}")
        parts += [
            f"{name} doubt in {share([one.doubts[name] for one in results])}"
            for name in results[0].doubts
        ]
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="speaker folders, with a table of their sexes")
    parser.add_argument("rooms", type=Path)
    parser.add_argument("noise", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--count", type=int, default=20, help="dialogues of each kind")
    args = parser.parse_args()
    separator = Separator.load("talkers", args.model)
    for name, mixtures in conditions(args):
        if mixtures:
            results = separator.each([mixture.waveform for mixture in mixtures], SAMPLE_RATE)
            print(f"{name}: {summary(mixtures, results)}", flush=True)


if __name__ == "__main__":
    main()
