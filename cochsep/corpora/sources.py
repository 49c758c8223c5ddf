"""Turn a job's keys into the speech and the mixtures that it works on."""

import logging
from collections.abc import Sequence

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import Corpus, read_corpus, speakers_set_aside
from cochsep.corpora.mixing import MixturePlan, plan_mixtures
from cochsep.corpora.premixed import Premixed, premixed_for_test, premixed_for_training
from cochsep.corpora.surroundings import Surroundings
from cochsep.settings.data import Data

_log = logging.getLogger(__name__)


def training_corpus(data: Data, *, least: int = 2) -> Corpus:
    """Read the speakers to train on, without those of a corpus's test folder, as in TIMIT."""
    corpus = read_corpus(data.roots, data.speaker_level, least=least)
    aside = {name for root in data.roots for name in speakers_set_aside(corpus, [root])}
    if aside:
        _log.info("Leaving out the %d speakers of the corpus's own test folders.", len(aside))
    return {name: paths for name, paths in corpus.items() if name not in aside}


def training_speech(data: Data, corpus_check: CorpusCheck) -> Corpus | Sequence[Premixed]:
    """Give the speakers to mix for training, or the stored mixtures. Long files come as pieces."""
    if data.mixtures is not None:
        return premixed_for_training(data.mixtures, corpus_check)
    return corpus_check.speakers(training_corpus(data), cut=True)


def talker_mixtures(data: Data, corpus_check: CorpusCheck) -> Sequence[MixturePlan]:
    """Plan two-talker test mixtures, or list the stored ones."""
    if data.mixtures is not None:
        return premixed_for_test(data.mixtures, corpus_check)
    corpus = corpus_check.speakers(read_corpus(data.roots, data.speaker_level))
    plans = plan_mixtures(corpus, data.mixing, data.seed)
    return Surroundings.of(data, corpus_check).around(plans, data.mixing.noise_snr_db, data.seed)
