"""The 2012 paper's division of a corpus into training, development and test mixtures."""

from collections.abc import Callable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from cochsep.corpora.corpus import Corpus, file_of, read_corpus, speakers_set_aside
from cochsep.corpora.mixing import Pairing, plan_mixtures, speakers_of
from cochsep.corpora.partition import Partition, partition_corpus, refuse_shared_speakers, shuffled
from cochsep.errors import CorpusError
from cochsep.settings import MixingSettings
from cochsep.store.digests import digest
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_REMEDY = "Give test_corpus= other speakers, or leave it out to draw them from corpus=."


class Protocol(NamedTuple):
    """Three sets of mixtures. No speaker is in two of them, nor in two folds."""

    parts: Partition
    test: Sequence[Pairing]


def read_speakers(
    roots: Sequence[Path],
    test_roots: Sequence[Path],
    level: int | None,
    test: MixingSettings,
    seed: int,
    usable: Callable[[Corpus], Corpus] = dict,
) -> tuple[Corpus, Corpus]:
    """Give the speakers to train on, and those to draw the test from.

    The second are those of ``test_roots``; without any, those in the corpus's own test folders;
    without those, a seeded choice. A corpus's own test folders are never trained on.
    ``usable`` drops bad files, and cuts long ones, before any speaker is chosen.
    """
    corpus = usable(read_corpus(roots, level))
    aside = speakers_set_aside(corpus, roots)
    if not aside and not test_roots:
        aside = set(shuffled(corpus, seed, "test")[: 2 * (test.pairs or 6)])
    training = {name: paths for name, paths in corpus.items() if name not in aside}
    own = {name: corpus[name] for name in sorted(aside)}
    others = usable(read_corpus(test_roots, level)) if test_roots else own
    refuse_shared_speakers(training, others, _REMEDY)
    return training, others


def plan_protocol(
    training: Corpus, others: Corpus, settings: UnvoicedSettings, test: MixingSettings
) -> Protocol:
    """Plan every mixture. A corpus too small for the settings is refused, not quietly scaled."""
    mixing, folds = settings.mixing, settings.svm.folds_used
    for key, wanted, corpus in (("test", test, others), ("mixing", mixing, training)):
        if wanted.pairs is not None and len(corpus) < 2 * wanted.pairs:
            raise CorpusError(
                f"{key}.pairs={wanted.pairs} needs {2 * wanted.pairs} speakers, and the corpus has "
                f"{len(training)} for training and {len(others)} for the test. Lower it."
            )
    parts = partition_corpus(training, mixing, folds, settings.development_share, settings.seed)
    tested = plan_mixtures(others, test, settings.seed)
    heard = [*parts.training, *parts.development]
    for key, wanted, plans in (("mixing", mixing, heard), ("test", test, tested)):
        if len(plans) < wanted.count:
            raise CorpusError(
                f"These speakers' recordings are too few for {key}.count={wanted.count} different "
                f"mixtures. Lower it to {len(plans)}, or raise {key}.pairs."
            )
    _refuse_copies({file_of(p) for name in speakers_of(heard) for p in training[name]}, tested)
    return Protocol(parts, tested)


def _refuse_copies(training: Set[Path], tested: Sequence[Pairing]) -> None:
    """Catch a training speaker who is in the test under another name, if the files are copies."""
    paths = {file_of(path) for plan in tested for path in plan.paths}
    sizes, contents = {p.stat().st_size for p in paths}, {digest(p): p for p in sorted(paths)}
    for path in sorted(training):
        if path.stat().st_size in sizes and (copy := contents.get(digest(path))):
            raise CorpusError(
                f"Training and test share a speaker: {path} and {copy} are the same recording. "
                "Remove one of the two folders."
            )
