"""The search and fit of one channel's SVM, against scikit-learn's ``SVC`` and cuML's."""

from contextlib import suppress
from functools import partial

import torch
from measure import seconds, tally
from rich.table import Table

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import plan_mixtures
from cochsep.errors import DependencyError
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features
from cochsep.settings import MixingSettings, SvmSettings
from cochsep.svm.bank import decision_values, stack_machines
from cochsep.svm.compact import CompactSolver
from cochsep.svm.exact import cuml_classifier, libsvm_classifier
from cochsep.tasks.unvoiced.measures import find_truth
from cochsep.tasks.unvoiced.target import one_pitch_frames


def _units(corpus: Corpus, count: int, folds: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the paper's standardised features at 1540 Hz. Each equal part has its own speakers."""
    bank, gfcc, parts = GammatoneBank(2, 1500, 1540), UnitGfcc(), []
    for fold in range(folds):
        found, speakers = [], dict(list(corpus.items())[fold::folds])
        for plan in plan_mixtures(speakers, MixingSettings(count=count // 50), 0):
            mixture = plan.load()
            truth, response = (
                find_truth(bank, mixture.sources),
                bank(mixture.waveform / mixture.waveform.std()),
            )
            frames = one_pitch_frames(truth.pitch_hz)
            periodic = pitch_features(response, truth.pitch_hz.sum(0) * frames)[1]
            found.append(torch.cat([periodic, gfcc(response[1:])[0], truth.mask[1:].T], -1)[frames])
            if sum(map(len, found)) >= count // folds:
                break
        parts.append(torch.cat(found)[: count // folds])
    features, labels = torch.cat(parts).tensor_split([-1], 1)
    return ((features - features.mean(0)) / features.std(0))[None], labels.T > 0


def svm_table(corpus: Corpus, count: int, device: torch.device, repeats: int, whole: bool) -> Table:
    """Time five folds of a 3 by 3 grid, and the last fit.

    A peer's time is extrapolated from the first fold of the chosen C and gamma, 46 times over.
    With ``whole``, all 46 fits are measured too.
    Accuracy is on that fold, for every solver at the C and gamma that ``compact`` chose.
    """
    settings, results = SvmSettings(), {}
    points, labels = (part.to(device) for part in _units(corpus, count, settings.folds))
    fold = torch.arange(points.shape[1], device=device) * settings.folds // points.shape[1]
    training = fold != torch.arange(settings.folds, device=device)[:, None]
    grid, solver = (
        [(c, g) for g in settings.gamma for c in settings.C],
        CompactSolver(settings.vectors, 0),
    )

    def ours() -> None:
        decisions = [
            solver.fold_decisions(points, labels, training, settings.C, g)[0]
            for g in settings.gamma
        ]
        right = ((torch.cat(decisions) > 0) == labels) & ~training
        best = int(right.sum((1, 2)).argmax())
        results.update(chosen=grid[best], accuracy=right[best, 0].sum() / (~training[0]).sum())
        results["machine"] = stack_machines(
            solver.fit(points, labels, *points.new_tensor(grid[best])[:, None])
        )

    fit_s = seconds(ours, device, repeats)
    predict_s = seconds(
        lambda: decision_values(results["machine"], points[:, ~training[0]]), device, repeats
    )
    rows = [("compact", fit_s, predict_s, float(results["accuracy"]))]
    x, y, kept = points[0].cpu().numpy(), labels[0].int().cpu().numpy(), training.cpu().numpy()
    peers = {"scikit-learn's SVC": (libsvm_classifier(), torch.device("cpu"))}
    with suppress(DependencyError):
        peers |= {"cuML's SVC": (cuml_classifier(), device)} if device.type == "cuda" else {}
    for name, (classifier, place) in peers.items():
        machine = classifier(C=results["chosen"][0], gamma=results["chosen"][1])
        machine.fit(x[:500], y[:500])  # A warm-up.
        total_s = (len(grid) * len(kept) + 1) * seconds(
            partial(machine.fit, x[kept[0]], y[kept[0]]), place, 1
        )
        once_s = seconds(lambda m=machine: results.update(found=m.predict(x[~kept[0]])), place, 1)
        accuracy = (results["found"] == y[~kept[0]]).mean()
        rows.append((f"{name}, extrapolated from one fit", total_s, once_s, accuracy))
        if whole:
            fits = [(*pair, some) for pair in grid for some in kept]
            total_s = sum(
                seconds(partial(classifier(C=c, gamma=g).fit, x[r], y[r]), place, 1)
                for c, g, r in [*fits, (*results["chosen"], slice(None))]
            )
            rows.append((f"{name}, all fits measured", total_s, once_s, accuracy))
    trivial, peak_mb = 1 - y[~kept[0]].mean(), tally(ours).peak_bytes / 1e6
    caption = f"The all-zero mask's accuracy: {trivial:.1%}. compact's peak: {peak_mb:.0f} MB"
    table = Table(
        "Solver",
        "Search and fit, s",
        "Times ours",
        "Predict a fold, s",
        "Accuracy",
        title=f"One channel, {len(x):,} units",
        caption=caption,
    )
    for name, total_s, once_s, accuracy in rows:
        table.add_row(
            name,
            f"{total_s:.4g}",
            f"{total_s / fit_s:.0f}",
            f"{once_s:.3g}",
            f"{100 * accuracy:.2f}",
        )
    return table
