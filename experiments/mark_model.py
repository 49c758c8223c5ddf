"""Add audio fingerprints of its training data to a model whose card has none. Its id stays.

`cochsep evaluate` can then recognise that audio under any file name. Give exactly the speech and
noise that the model was trained on: every recording of each speaker in its card is fingerprinted.
"""

import argparse
from pathlib import Path

from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.leakage.overlap import describe_noises
from cochsep.corpora.leakage.speakers import stages_of
from cochsep.corpora.mixing import Source, describe_sources
from cochsep.corpora.noises import read_noises
from cochsep.store.atomic import write_json
from cochsep.store.model_folder import CARD, read_card


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--noise", type=Path)
    args = parser.parse_args()
    card, corpus = read_card(args.model), read_corpus(args.corpus, least=1)
    noises = read_noises(args.noise) if args.noise else {}
    for stage in (stage for stage in stages_of(card["data"]) if "marks" not in stage):
        speakers, heard = stage["speakers"], stage.get("noises", ())
        if missing := (set(speakers) - corpus.keys()) | (set(heard) - noises.keys()):
            parser.error(f"the model also heard {min(missing)}, which is not among these.")
        stage |= describe_sources([Source.of(clip, s) for s in speakers for clip in corpus[s]])
        stage |= describe_noises({name: noises[name] for name in heard}) if heard else {}
    write_json(args.model / CARD, card)


if __name__ == "__main__":
    main()
