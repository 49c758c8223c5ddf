"""Score a talkers model on two-minute mixtures, on talkers who take turns, and on one talker.

A long recording joins a speaker's utterances, shuffled anew until there are enough. The short score
beside it is for the same mixture, cut into pieces of three seconds that each choose their order.
"""

import argparse
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean, median

import torch

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import Mixture, mix
from cochsep.corpora.sexes import read_sexes
from cochsep.formats.audio import read_speech
from cochsep.scoring.metrics import best_order, si_snr_db
from cochsep.tasks.talkers.measures import both


def monologue(utterances: list[torch.Tensor], seconds: int, rng: Random) -> torch.Tensor:
    """Join utterances in random order."""
    parts: list[torch.Tensor] = []
    while sum(map(len, parts)) < seconds * SAMPLE_RATE:
        parts += rng.sample(utterances, len(utterances))
    return torch.cat(parts)[: seconds * SAMPLE_RATE]


def improvements_db(separator: Separator, mixtures: list[Mixture]) -> list[float]:
    """Give each mixture's SI-SNRi, with one order of the tracks for the whole of it."""
    results = separator.each([mixture.waveform for mixture in mixtures], SAMPLE_RATE)
    gains = []
    for (waveform, sources), result in zip(mixtures, results, strict=True):
        tracks = best_order(sources, both(result.sources).cpu())
        gains.append(float((si_snr_db(sources, tracks) - si_snr_db(sources, waveform)).mean()))
    return gains


def in_turns(mixture: Mixture, turn_s: float) -> Mixture:
    """Let each talker speak for ``turn_s`` of every eight seconds; over four, they overlap."""
    time_s = torch.arange(len(mixture.waveform)) / SAMPLE_RATE
    since = (time_s - torch.tensor([[0.0], [4.0]])) % 8
    sources = mixture.sources * (since.minimum(turn_s - since) / 0.05).clamp(0, 1)
    return Mixture(sources.sum(0), sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="speaker folders, beside a table of their sexes")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--pairs", type=int, default=6, help="of each kind")
    parser.add_argument("--seconds", type=int, default=120)
    args = parser.parse_args()

    separator, rng = Separator.load("talkers", args.model), Random(0)
    speech = {s: [*map(read_speech, paths)] for s, paths in read_corpus([args.corpus]).items()}
    sexes = read_sexes(speech, [args.corpus], None)
    pairs = [
        (first, second) for first, second in product(sorted(speech), repeat=2) if first < second
    ]
    for name, same in (("Different sex", False), ("Same sex", True)):
        chosen = rng.sample([p for p in pairs if (sexes[p[0]] == sexes[p[1]]) == same], args.pairs)
        long = [mix(*(monologue(speech[s], args.seconds, rng) for s in pair)) for pair in chosen]
        short = [
            Mixture(*parts)
            for mixture in long
            for parts in zip(
                *(part.split(3 * SAMPLE_RATE, -1)[:10] for part in mixture), strict=True
            )
        ]
        starts = [Mixture(*(part[..., : 16 * SAMPLE_RATE] for part in one)) for one in long]
        conditions = {"long": long, "short": short}
        conditions |= {f"turns of {s} s": [in_turns(one, s) for one in starts] for s in (5, 4)}
        for condition, mixtures in conditions.items():
            gains = improvements_db(separator, mixtures)
            print(f"{name}, {condition}: SI-SNRi {fmean(gains):.1f} dB, at worst {min(gains):.1f}")

    for name, recordings in (
        ("utterances", [utterance for many in speech.values() for utterance in many[:3]]),
        ("monologues", [monologue(many, min(25, args.seconds), rng) for many in speech.values()]),
    ):
        levels_db = [
            20
            * float((result.sources["talker2"].norm() / result.sources["talker1"].norm()).log10())
            for result in separator.each(recordings, SAMPLE_RATE)
        ]
        print(
            f"One talker, {len(recordings)} {name}: talker2 is at {median(levels_db):.1f} dB "
            f"(median), and above -10 dB in {sum(level > -10 for level in levels_db)}"
        )


if __name__ == "__main__":
    main()
