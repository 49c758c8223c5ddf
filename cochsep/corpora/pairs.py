"""Fixed pairs of speakers, whose utterances are matched at random, as in the 2012 paper."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from random import Random

from cochsep.corpora.corpus import Clip, Corpus, utterance_name

Pair = tuple[str, str]
"""A target and an interferer."""

Match = tuple[Pair, tuple[Clip, Clip]]
"""Two speakers, and an utterance of each."""


def pair_up(speakers: Sequence[str], limit: int) -> list[Pair]:
    """Pair each speaker with the next, until there are ``limit`` pairs or no one is left."""
    return list(zip(speakers[::2], speakers[1::2], strict=False))[:limit]


def possible_matches(corpus: Corpus, pairs: Sequence[Pair]) -> int:
    """Count the different mixtures that these pairs can make."""
    return sum(len(corpus[target]) * len(corpus[interferer]) for target, interferer in pairs)


def match_utterances(corpus: Corpus, pairs: Sequence[Pair], seed: int | str) -> Iterator[Match]:
    """Yield every different mixture once, from each pair in turn.

    A pair goes through its utterances before it uses one again, so ten of each make ten mixtures
    that share none. The order does not depend on the files' suffixes or letter case.
    """

    def shuffled(speaker: str) -> list[Clip]:
        paths = sorted(corpus[speaker], key=lambda path: utterance_name(path).lower())
        return Random(f"pairs/{seed}/{speaker}").sample(paths, len(paths))

    def matches(pair: Pair) -> Iterator[Match]:
        first, second = map(shuffled, pair)
        cycle = math.lcm(len(first), len(second))
        for index in range(len(first) * len(second)):
            # When both lists wrap around together, the second is shifted by one.
            yield pair, (first[index % len(first)], second[(index + index // cycle) % len(second)])

    for turn in zip_longest(*map(matches, pairs)):
        yield from filter(None, turn)
