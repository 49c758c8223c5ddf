"""Show what the bundled model's RBF SVMs add over linear readouts of the same inputs.

The linear SVMs are fitted on the same units as the bundled ones, and all thresholds are chosen on
the same development mixtures.
"""

import argparse
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table
from sklearn.svm import LinearSVC

from cochsep import Separator
from cochsep.auditory.periphery import Periphery
from cochsep.data.cache import open_cache
from cochsep.data.corpus import read_corpus
from cochsep.data.mixing import plan_mixtures
from cochsep.data.partition import partition_corpus
from cochsep.features.network import EMBEDDING_SIZE
from cochsep.progress import progress
from cochsep.settings import MixingSettings
from cochsep.svm.thresholds import best_thresholds
from cochsep.tasks.unvoiced.cached import FeatureStore, tracked_pitch
from cochsep.tasks.unvoiced.scoring import Guess, Scorer, find_truth, summarise
from cochsep.tasks.unvoiced.units import StoredUnits

KEYS = ("accuracy", "hit_fa", "output_snr_db")


def linear_readout(units, svms):
    """Fit a linear SVM per channel, on the bundled model's standardisation."""

    def standardise(features):
        return (features - svms.mean[:, None]) / svms.scale[:, None]

    channels = list(zip(standardise(units.features), units.labels, strict=True))
    fitted = [
        LinearSVC(C=0.1, tol=1e-3).fit(x.numpy(), y.numpy())
        for x, y in progress(channels, "Linear SVMs")
    ]
    weights = torch.tensor([one.coef_[0].tolist() for one in fitted])
    bias = torch.tensor([one.intercept_.tolist() for one in fitted])
    return lambda features: (standardise(features) @ weights[..., None])[..., 0] + bias


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds speech/{train,extra,test} and phones/")
    data = parser.parse_args().data

    separator = Separator.load("unvoiced", device="cpu")
    model, heard = separator.model, separator.card["data"]["network"]["speakers"]
    settings = model.analyser.settings
    corpus = read_corpus([data / "speech" / "train", data / "speech" / "extra"])
    corpus = {speaker: paths for speaker, paths in corpus.items() if speaker not in heard}
    parts = partition_corpus(
        corpus, settings.mixing, settings.svm.folds, settings.development_share, settings.seed
    )
    with open_cache(None) as cache:
        store, source = FeatureStore(model.analyser, cache), tracked_pitch(model.analyser)
        training, development = (
            StoredUnits(store, plans, source, None, settings.svm.max_units).read(range(128))
            for plans in (parts.training, parts.development)
        )
    readouts = {
        "RBF SVMs (bundled)": model.svms,
        "Linear SVMs": linear_readout(training, model.svms),
        "The network's own linear output": lambda features: features[..., EMBEDDING_SIZE + 1],
    }
    thresholds = {
        name: best_thresholds(
            readout(development.features), development.labels, settings.svm.threshold
        )
        for name, readout in readouts.items()
    }

    table, scorer = Table("Speakers", "Readout", *KEYS), Scorer(model.bank)
    for folder in ("phones", "speech/test"):
        scores = {name: [] for name in readouts}
        for plan in progress(
            plan_mixtures(read_corpus([data / folder]), MixingSettings(count=60), 0), folder
        ):
            mixture = plan.load()
            truth = find_truth(model.bank, mixture.sources)
            described = model.analyser(Periphery(model.bank, mixture.waveform[None]))
            for name, readout in readouts.items():
                mask = torch.zeros_like(truth.mask)
                mask[:, described.frames[0]] = (
                    readout(described.features) > thresholds[name][:, None]
                )
                scores[name].append(scorer(plan.id, mixture, truth, Guess(mask)))
        for name, values in scores.items():
            table.add_row(folder, name, *(f"{summarise(values)[key]:.2f}" for key in KEYS))
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
