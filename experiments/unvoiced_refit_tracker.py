"""Fit the pitch tracker of a ``recipe=paper`` model further, on more speech than its SVMs heard.

    python experiments/unvoiced_refit_tracker.py MODEL CORPUS MORE DEVELOPMENT OUTPUT

CORPUS is the speech that MODEL was trained on, and MORE is the new speech. The SVMs and their
thresholds are kept. DEVELOPMENT holds other speakers, who give the new card its scores.

OUTPUT gets two models: `unvoiced-paper`, and `talkers-paper`, which is the bundled clustering of
talkers on top of it. That one has no weights of its own, and its card has no scores.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.leakage.overlap import development_heard
from cochsep.corpora.mixing import Source, describe_mixtures, describe_sources, plan_mixtures
from cochsep.network.layers import halved
from cochsep.settings import MixingSettings
from cochsep.store.model_folder import speakers_heard, write_model
from cochsep.tasks.interface import Fitted
from cochsep.tasks.stored import build_model, find_model
from cochsep.tasks.summary import with_development
from cochsep.tasks.unvoiced.scoring import Scorer
from cochsep.tasks.unvoiced.tracker import fit_to_speech


def write_talkers(folder: Path, settings, parts, card: dict) -> None:
    """Write the bundled clustering of talkers on this unvoiced model."""
    talkers, _ = find_model("talkers", "paper", None)
    base = {"id": card["id"], "speakers": sorted(speakers_heard(card)), "data": card["data"]}
    record = {"data": {"base": base}, "start": card["id"], "scores": None}
    write_model(folder, replace(talkers, unvoiced=settings), parts, record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "more", "development", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--batches", type=int, default=700, help="of four two-second mixtures")
    parser.add_argument("--bonus", type=float, default=2.0, help="pitch.one_pitch_bonus")
    parser.add_argument("--mixtures", type=int, default=24, help="of the development speakers")
    args = parser.parse_args()

    settings, stored = find_model("unvoiced", "paper", args.model)
    settings = replace(settings, pitch=replace(settings.pitch, one_pitch_bonus=args.bonus))
    analyser = build_model(settings, stored.parts).analyser
    corpus, more = (
        read_corpus(roots, least=1) for roots in ([args.corpus, args.more], [args.more])
    )
    speech = {speaker: [*map(read_clip, clips)] for speaker, clips in corpus.items()}
    fit_to_speech(analyser, speech, args.batches)
    parts = stored.parts | {"tracker": halved(analyser.fitted_values().state_dict())}

    # The card's other stages describe CORPUS's recordings already.
    heard = describe_sources([Source.of(clip, name) for name in more for clip in more[name]])
    data = dict(stored.card["data"])
    heard["corpora"] = (
        data["training"]["corpora"] | data["development"]["corpora"] | heard["corpora"]
    )
    data |= {"tracker": {"speakers": sorted(corpus), **heard}, "thresholds": data["development"]}
    plans = plan_mixtures(read_corpus([args.development]), MixingSettings(count=args.mixtures), 0)
    data["development"] = describe_mixtures(plans)
    record = {key: stored.card[key] for key in ("solver", "chosen", "files_left_out")}
    record |= {"data": data, "development_heard": development_heard(data, plans)}

    model, folder = build_model(settings, parts), args.output / "unvoiced-paper"
    folder.mkdir(parents=True, exist_ok=True)
    fitted = Fitted(settings, parts, record, plans, Scorer(model.bank, plans).of_model(model))
    card = write_model(folder, settings, parts, with_development(fitted, folder))
    write_talkers(args.output / "talkers-paper", settings, parts, card)


if __name__ == "__main__":
    main()
