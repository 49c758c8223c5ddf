"""Show where an unvoiced model loses, and what each of its parts adds.

Other readouts get the SVMs' inputs, training units and choice of thresholds. The rows that start
with "Ideal" copy a part of the ideal mask into the estimate, to show what is lost there.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from rich.console import Console
from rich.table import Table

from cochsep import Separator
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import plan_mixtures
from cochsep.corpora.partition import partition_corpus
from cochsep.inference.separation import Separation
from cochsep.network.network import EMBEDDING_SIZE
from cochsep.settings import MixingSettings
from cochsep.settings.verbs import default_cache
from cochsep.store.cache import open_cache
from cochsep.svm.thresholds import best_thresholds, graded_mask
from cochsep.tasks.unvoiced.cached import FeatureStore, PitchSource, source_pitch, tracked_pitch
from cochsep.tasks.unvoiced.measures import Measure, summarise
from cochsep.tasks.unvoiced.target import one_pitch_frames
from cochsep.tasks.unvoiced.units import StoredUnits

KEYS = ("accuracy", "hit_fa", "output_snr_db")
OWN_FRAMES = "Thresholds from the tracker's frames"


def linear_readout(units, svms):
    """Fit each channel's linear SVM, with squared hinge loss, by Newton's method."""

    def standardise(features):
        return F.pad((features - svms.mean[:, None]) / svms.scale[:, None], (0, 1), value=1.0)

    points, signs = standardise(units.features), 2.0 * units.labels[..., None] - 1
    weights = torch.zeros(len(points), points.shape[2], 1)
    for _ in range(10):
        active = (points * (signs * (points @ weights) < 1)).mT
        weights = torch.linalg.solve(
            active @ points + 5 * torch.eye(len(weights[0])), active @ signs
        )
    return lambda features: (standardise(features) @ weights)[..., 0]


def frame_by_frame(mixture):
    """Take the network's likeliest pitch count in each frame; the features need no pitch."""
    count = mixture.frontend.heard_by(mixture.store.analyser.network).pitch_count[0].argmax(-1)
    return 100.0 * (count > torch.arange(2)[:, None])


def variants(mixture, readouts, thresholds, tracked):
    """Give each row's mask for one mixture."""

    def mask_of(name, source, levels=mixture.store.analyser.settings.mask_levels):
        mask, threshold = torch.zeros(mixture.truth.mask.shape), thresholds[name]
        margins = readouts[name](mixture.features(source)) - threshold[:, None]
        mask[:, mixture.pitch(source).frames] = graded_mask(margins, threshold, levels)
        return mask

    masks = {name: mask_of(name, tracked) for name in readouts}
    model, (pitch_hz, ideal) = masks["The model"], mixture.truth
    masks["A binary mask"] = mask_of("The model", tracked, 2)
    masks["Those thresholds, and a binary mask"] = mask_of(OWN_FRAMES, tracked, 2)
    untracked = PitchSource(f"{tracked.key} by frame", frame_by_frame)
    masks["No HMM: each frame's likeliest count"] = mask_of("The model", untracked)
    frames = one_pitch_frames(pitch_hz)
    change = F.pad(frames.diff(), (1, 1))
    first, second = mixture.store.analyser.bank.cochleagram(mixture.audio.sources)
    regions = {
        "Ideal where the tracker's count is wrong": frames != mixture.pitch(tracked).frames,
        "Ideal in the frames at each edge of a UV run": change[1:] | change[:-1],
        "Ideal where the talkers are within 3 dB": frames
        & (first < 2 * second)
        & (second < 2 * first),
    }
    return masks | {name: ideal.float().where(region, model) for name, region in regions.items()}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "speech", type=Path, help="holds train/ and extra/, which the model learned"
    )
    parser.add_argument("test", type=Path, help="speaker folders to score on")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--mixtures", type=int, default=60)
    args = parser.parse_args()

    separator = Separator.load("unvoiced", args.model, "cpu")
    model, heard = separator.model, separator.card["data"]["network"]["speakers"]
    settings, corpus = (
        model.analyser.settings,
        read_corpus([args.speech / "train", args.speech / "extra"]),
    )
    corpus = {speaker: paths for speaker, paths in corpus.items() if speaker not in heard}
    parts = partition_corpus(
        corpus, settings.mixing, settings.svm.folds_used, settings.development_share, settings.seed
    )
    with open_cache(default_cache()) as cache:
        store, tracked = (
            FeatureStore(model.analyser, cache, praat=True),
            tracked_pitch(model.analyser),
        )
        training, development, as_tracked = (
            StoredUnits(store, plans, source, None, settings.svm.max_units).read(
                range(settings.bank.channels)
            )
            for plans, source in (
                (parts.training, tracked),
                (parts.development, source_pitch()),
                (parts.development, tracked),
            )
        )
        readouts = {
            "The model": model.svms,
            "Linear SVMs": linear_readout(training, model.svms),
            "No SVMs: the network's own output": lambda values: (
                values[..., EMBEDDING_SIZE + 1] / 2
            ).tanh(),
        }
        thresholds = {
            name: best_thresholds(
                readout(development.features), development.labels, settings.svm.threshold
            )
            for name, readout in readouts.items()
        }
        readouts[OWN_FRAMES] = model.svms
        thresholds[OWN_FRAMES] = best_thresholds(
            model.svms(as_tracked.features), as_tracked.labels, settings.svm.threshold
        )
        scores, scorer = {}, Measure(model.bank)
        plans = plan_mixtures(read_corpus([args.test]), MixingSettings(count=args.mixtures), 0)
        for _, mixture in store.each(plans, "Scoring"):
            for name, mask in variants(mixture, readouts, thresholds, tracked).items():
                scores.setdefault(name, []).append(
                    scorer(name, mixture.audio, mixture.truth, Separation({}, {"unvoiced": mask}))
                )

    summaries = {name: summarise(values) for name, values in scores.items()}
    table = Table("", *KEYS)
    for name, summary in (
        summaries | {"All-zero mask": summaries["The model"]["all_zero_mask"]}
    ).items():
        table.add_row(name, *(f"{summary[key]:.2f}" for key in KEYS))
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
