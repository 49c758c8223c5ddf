"""Divide speakers, and then mixtures, into folds and a development set that share no one."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cochsep.corpora.corpus import Corpus, person
from cochsep.corpora.mixing import MixturePlan, plan_mixtures, plan_pairs
from cochsep.corpora.pairs import pair_up, possible_matches
from cochsep.errors import CorpusError
from cochsep.settings import MixingSettings


class Partition(NamedTuple):
    """Mixtures for fitting and for choosing thresholds, and each training speaker's fold."""

    training: Sequence[MixturePlan]
    development: Sequence[MixturePlan]
    folds: dict[str, int]


def shuffled(names: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Order names by a seeded hash, so that the order does not depend on how they were found."""
    return sorted(
        names, key=lambda name: hashlib.sha256(f"{purpose}/{seed}/{name}".encode()).digest()
    )


def hold_out(order: Sequence[str], share: float, kind: str) -> set[str]:
    """Take a share of some speakers or noises from the front: at least one, and never all."""
    if len(order) < 2:
        raise CorpusError(f"Training needs two {kind}s, to keep one for development.")
    return set(order[: min(len(order) - 1, max(1, round(share * len(order))))])


def speakers_needed(folds: int) -> int:
    """Count the fewest speakers that give a pair to each fold and to development."""
    return 2 * folds + 2


def refuse_shared_speakers(training: Iterable[str], test: Iterable[str], remedy: str) -> None:
    """Refuse a test on speakers who were heard in training, since its scores would flatter."""
    if shared := sorted(set(map(person, training)) & set(map(person, test))):
        names = ", ".join(shared[:3]) + (f" and {len(shared) - 3} more" if shared[3:] else "")
        raise CorpusError(f"Training and test share speakers ({names}). {remedy}")


def partition_corpus(
    corpus: Corpus,
    mixing: MixingSettings,
    folds: int,
    share: float,
    seed: int,
    seen: Collection[str] = (),
) -> Partition:
    """Divide the speakers, then mix within each part.

    ``share`` of the speakers and of the mixtures are for development, which is never augmented and
    takes speakers in ``seen`` last.
    """
    if len(corpus) < speakers_needed(folds):
        raise CorpusError(
            f"Training needs {speakers_needed(folds)} speakers, a pair for each of {folds} folds "
            f"and for development, and has {len(corpus)}. Add speakers, lower svm.folds, or give "
            "svm.C and svm.gamma one value each."
        )
    if mixing.count <= folds:
        raise CorpusError(
            f"mixing.count must be at least {folds + 1}, to leave one for development."
        )
    order = sorted(shuffled(corpus, seed, "development"), key=lambda speaker: speaker in seen)
    count = min(max(1, round(share * mixing.count)), mixing.count - folds)
    if mixing.pairs is not None:
        return _partition_pairs(corpus, order, mixing, folds, count, seed)
    speakers = min(max(2, round(share * len(order))), len(order) - 2 * folds)

    def plan(names: Sequence[str], part: str, settings: MixingSettings) -> Sequence[MixturePlan]:
        return plan_mixtures({name: corpus[name] for name in names}, settings, f"{seed}/{part}")

    training: list[MixturePlan] = []
    for fold in range(folds):
        size = len(range(fold, mixing.count - count, folds))
        training += plan(order[speakers + fold :: folds], str(fold), replace(mixing, count=size))
    development = plan(order[:speakers], "development", replace(mixing, count=count, augment=0.0))
    return Partition(training, development, {s: i % folds for i, s in enumerate(order[speakers:])})


def _partition_pairs(
    corpus: Corpus, order: Sequence[str], mixing: MixingSettings, folds: int, count: int, seed: int
) -> Partition:
    """Keep the first pairs for ``count`` development mixtures, and deal the rest to the folds."""
    pairs = pair_up(order, mixing.pairs or 0)
    if len(pairs) <= folds:
        raise CorpusError(
            f"mixing.pairs must be at least {folds + 1}, a pair for each fold and for development."
        )
    most = len(pairs) - folds
    held = min(math.ceil(len(pairs) * count / mixing.count), most)
    while held < most and possible_matches(corpus, pairs[:held]) < count:
        held += 1
    development = plan_pairs(corpus, pairs[:held], replace(mixing, count=count, augment=0.0), seed)
    training = plan_pairs(corpus, pairs[held:], replace(mixing, count=mixing.count - count), seed)
    dealt = {name: index % folds for index, pair in enumerate(pairs[held:]) for name in pair}
    return Partition(training, development, dealt)


def partition_premixed(
    plans: Sequence[MixturePlan],
    limit: int,
    folds: int,
    share: float,
    seed: int,
    seen: Collection[str] = (),
) -> Partition:
    """Take up to ``limit`` mixtures, none with both a training and a development talker."""
    for plan in plans:
        if not plan.speakers:
            raise CorpusError(
                f"The speakers of mixture '{plan.id}' are not in its name, so folds could share "
                "them. Name mixtures speaker-utterance_speaker-utterance, or train with corpus=."
            )
    by_id = {plan.id: plan for plan in plans}
    order = [by_id[name] for name in shuffled(by_id, seed, "development")]
    order.sort(key=lambda plan: sum(speaker in seen for speaker in plan.speakers))
    held: set[str] = set()
    everyone = {speaker for plan in plans for speaker in plan.speakers}
    for plan in order:
        held.update(plan.speakers)
        if len(held) >= round(share * len(everyone)):
            break
    development = [plan for plan in order if held.issuperset(plan.speakers)]
    development = development[: max(1, round(share * limit))]
    training = [plan for plan in order if held.isdisjoint(plan.speakers)]
    training = training[: max(1, limit - len(development))]
    if not training:
        raise CorpusError(
            "Every mixture has a development speaker in it. Training needs more speakers."
        )
    return Partition(training, development, _assign_folds(training, folds))


def _assign_folds(plans: Sequence[MixturePlan], folds: int) -> dict[str, int]:
    """Place partners together in the emptiest fold, so that each fold has whole mixtures."""
    assigned: dict[str, int] = {}
    sizes = Counter(dict.fromkeys(range(folds), 0))
    groups = [plan.speakers for plan in plans] + [(s,) for plan in plans for s in plan.speakers]
    for group in groups:
        if not any(speaker in assigned for speaker in group):
            fold = min(sizes, key=sizes.__getitem__)
            assigned.update(dict.fromkeys(group, fold))
            sizes[fold] += len(group)
    return assigned
