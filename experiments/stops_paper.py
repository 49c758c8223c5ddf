"""Make Tables 1 and 2 and Figures 1 to 6 of "Separation of Stop Consonants" (Hu and Wang, 2003).

The paper's recipe is fitted on ``phones/train`` and ``noise/train``. It, some variants, and the
bundled models are scored on the same mixtures of ``phones/test`` with ``noise/test``, white noise,
pink noise and noise bursts. Rows that are told the true times, and ``stops_bounds.py``, show what
no tuning of the method could reach on these mixtures.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import stops_bounds
import stops_figures
import torch
from omegaconf import OmegaConf
from rich.console import Console
from rich.table import Table

from cochsep import Separator
from cochsep.auditory.frames import STEP_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.noises import read_noises
from cochsep.corpora.noisy import plan_noisy, read_labelled_corpus
from cochsep.formats.labels import stops_of
from cochsep.inference.separation import Separation
from cochsep.runtime.progress import progress
from cochsep.settings import NoisyMixingSettings
from cochsep.settings.checks import parse
from cochsep.store.atomic import write_json
from cochsep.store.files import write_csv
from cochsep.tasks.stops.measures import Measure, summarise
from cochsep.tasks.stops.onsets import channel_onsets
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.paper_training import (
    Analysed,
    analyse,
    fit_onset_model,
    measure_noise,
    measure_stops,
)
from cochsep.tasks.stops.report import draw_by_local_snr
from cochsep.tasks.stops.scoring import Scorer
from cochsep.tasks.stops.settings import BayesSettings, StopsSettings

SNRS_DB = (30, 20, 10, 0)
PUBLISHED = {
    "e_m": (8.6, 24.8, 62.6, 84.0),
    "e_f": (0.6, 1.4, 2.8, 6.8),
    "p_el_per_stop": (28.01, 41.56, 70.68, 84.79),
    "p_nr": (0.04, 0.81, 2.81, 9.62),
}
IMPULSIVE = ("burst", "clicks", "door_knocks", "fireworks", "keyboard")
"""The test noises that are made of sudden sounds."""

RECIPE_FILE = Path(__file__).parents[1] / "conf/stops/recipe/paper.yaml"
PAPER = parse(StopsSettings, OmegaConf.to_container(OmegaConf.load(RECIPE_FILE)))


def with_onsets(**changes) -> StopsSettings:
    return replace(PAPER, onsets=replace(PAPER.onsets, **changes))


RECIPE, LONG = "recipe=paper", "longer region"
BUNDLED, LEARNED = "bundled recipe=paper", "bundled recipe=default"
READINGS = {
    RECIPE: PAPER,
    LONG: with_onsets(region="long", coincidence_ms=10.0),
    "onsets.input_rms=10000": with_onsets(input_rms=1e4),
    "bayes.densities=fitted": replace(PAPER, bayes=BayesSettings(densities="fitted")),
}
TOLD_THE_TIMES = {
    "true times, onsets within 15 ms": with_onsets(coincidence_ms=15.0),
    "true times, longer region": READINGS[LONG],
}


def analyse_all(
    models: dict[str, OnsetModel], waveform, stops, *, voiced=True
) -> dict[str, Analysed]:
    """Give what each model hears. They share the pitch, and those at one level share everything."""
    first = analyse(models[RECIPE], waveform, stops, voiced=voiced)
    by_level = {PAPER.onsets.input_rms: first}
    for model in models.values():
        if (level := model.settings.onsets.input_rms) not in by_level:
            average = model.average_rate(Periphery(model.bank, waveform[None]))
            by_level[level] = first._replace(hearing=first.hearing._replace(average=average))
    return {name: by_level[model.settings.onsets.input_rms] for name, model in models.items()}


def fit_readings(data: Path, output: Path) -> dict[str, OnsetModel]:
    """Fit every reading, and draw Figures 1 to 3."""
    models = {name: OnsetModel(settings) for name, settings in READINGS.items()}
    utterances = [one.read() for one in read_labelled_corpus([data / "phones" / "train"])]
    clean = [analyse_all(models, w, stops_of(p)) for w, p in progress(utterances, "Listening")]
    noises = read_noises(data / "noise" / "train").values()
    alone = [analyse_all(models, noise, [], voiced=False) for noise in noises]
    speech, interference = (
        {name: [one[name] for one in analysed] for name in models} for analysed in (clean, alone)
    )
    fitted = {
        name: fit_onset_model(model, speech[name], speech[name], interference[name])
        for name, model in models.items()
    }
    write_json(output / "fitted.json", fitted)
    model = models[RECIPE]
    stops_figures.draw_burst(output / "figure1.png", model, utterances)
    stops_figures.draw_templates(output / "figure2.png", model)
    features = (
        measure_stops(model, speech[RECIPE])[0],
        measure_noise(model, interference[RECIPE])[0],
    )
    stops_figures.draw_densities(output / "figure3.png", model, *features)
    return models


def detected(model: OnsetModel, periphery: Periphery, analysed: Analysed) -> Separation:
    """Give a model's stops and bursts."""
    result = model.decide(periphery, analysed.hearing)
    times_s = {kind: row[~row.isnan()] for kind, row in result.event_times_s.items()}
    return Separation({}, {"stops": result.masks["stops"][0]}, event_times_s=times_s)


def grouped_at_true_times(model: OnsetModel, analysed: Analysed) -> Separation:
    """Give the bursts that the grouping finds when it is told where the stops are."""
    average, starts_s = analysed.hearing.average, [stop.start_s for stop in analysed.stops]
    steps = torch.zeros_like(average[:, 0], dtype=torch.bool)
    steps[0, [round(start_s * STEP_RATE) for start_s in starts_s]] = True
    onsets = channel_onsets(average, model.timing[0], model.settings.onsets.threshold)
    mask = model.group(average, onsets, steps)[0].float()
    return Separation({}, {"stops": mask}, event_times_s={"stop": torch.tensor(starts_s)})


def score_readings(models: dict[str, OnsetModel], plans) -> tuple[dict[str, list], list]:
    """Give each system's score of each mixture, and the recipe's candidates in each."""
    measure, scores, candidates = Measure(models[RECIPE].bank), defaultdict(list), []
    told = {name: OnsetModel(settings) for name, settings in TOLD_THE_TIMES.items()}
    for plan in progress(plans, "Scoring the readings"):
        mixture, stops = plan.load(), stops_of(plan.utterance.read()[1])
        analysed = analyse_all(models, mixture.waveform, stops)
        periphery = Periphery(measure.bank, mixture.waveform[None])
        guesses = {
            name: detected(model, periphery, analysed[name]) for name, model in models.items()
        }
        guesses |= {
            name: grouped_at_true_times(one, analysed[RECIPE]) for name, one in told.items()
        }
        truth = measure.truth(mixture, stops)
        for name, guess in guesses.items():
            scores[name].append(measure(plan.id, truth, guess))
        candidates.append(stops_bounds.describe(models[RECIPE], analysed[RECIPE], mixture, plan))
    return scores, candidates


def by_kind_of_noise(name: str, scores: list, plans) -> dict[str, list]:
    """Divide one system's scores between impulsive and continuous noises."""
    kinds = defaultdict(list)
    for score, plan in zip(scores, plans, strict=True):
        kind = "impulsive" if Path(plan.noise_name).stem in IMPULSIVE else "continuous"
        kinds[f"{name}, {kind} noises"].append(score)
    return kinds


def report(path: Path, keys: tuple[str, ...], summaries: dict[str, dict]) -> None:
    """Print and write one table, with the paper's numbers in its first row."""
    values = {"the paper": {key: PUBLISHED.get(key, (None,) * 4) for key in keys}}
    for name, summary in summaries.items():
        values[name] = {key: [group[key] for group in summary["by_snr"]] for key in keys}
    table, rows = Table("At 30/20/10/0 dB", *keys, title=path.stem), []
    for name, row in values.items():
        table.add_row(
            name, *("/".join("-" if v is None else f"{v:.1f}" for v in row[k]) for k in keys)
        )
        cells = {f"{k}_{snr}dB": v for k in keys for snr, v in zip(SNRS_DB, row[k], strict=True)}
        rows.append({"system": name} | cells)
    write_csv(path, rows)
    Console(width=150).print(table)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds phones/ and noise/, each with train/ and test/"
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--mixtures", type=int, default=56, help="at each SNR")
    args = parser.parse_args()

    utterances = read_labelled_corpus([args.data / "phones" / "test"])
    noises = read_noises(args.data / "noise" / "test")
    plans = plan_noisy(
        utterances, noises, NoisyMixingSettings(args.mixtures, synthetic_noise=True), 0
    )
    models = fit_readings(args.data, args.output)
    stops_figures.draw_example(args.output / "figure6.png", models[RECIPE], utterances, noises)
    models[BUNDLED] = Separator.load("stops", recipe="paper", device="cpu").model
    scores, candidates = score_readings(models, plans)
    scores |= by_kind_of_noise(LONG, scores[LONG], plans)
    learned = Separator.load("stops", device="cpu").model
    scores[LEARNED] = Scorer(learned.bank, plans).of_model(learned)

    summaries = {name: summarise(values) for name, values in scores.items()}
    write_json(args.output / "scores.json", summaries)
    detectors = {name: one for name, one in summaries.items() if name not in TOLD_THE_TIMES}
    detection = ("e_m", "shifted_e_m", "e_f", "false_stops_per_minute")
    report(args.output / "table1.csv", detection, detectors)
    report(args.output / "table2.csv", ("p_el_per_stop", "p_el", "p_nr", "p_outside"), summaries)
    limits = dict(zip(SNRS_DB, PUBLISHED["e_f"], strict=True))
    report(args.output / "bounds.csv", ("e_m",), stops_bounds.missed_within(limits, candidates))
    curves = {name: summaries[name]["by_local_snr"] for name in (RECIPE, LONG, LEARNED)}
    draw_by_local_snr(args.output / "figure4.png", curves, ["e_m"])
    draw_by_local_snr(args.output / "figure5.png", curves, ["p_el_per_stop"])


if __name__ == "__main__":
    main()
