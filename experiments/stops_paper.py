"""Make Tables 1 and 2 and Figures 1 to 6 of "Separation of Stop Consonants" (Hu and Wang, 2003).

The paper's recipe is fitted on ``phones/train`` and ``noise/train``. It, other readings of the
paper, and the bundled model are scored on the same mixtures of ``phones/test`` with ``noise/test``,
white noise, pink noise and noise bursts.
"""

import argparse
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import stops_figures
import torch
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
from cochsep.scoring.tables import print_tables
from cochsep.settings import NoisyMixingSettings
from cochsep.store.atomic import write_json
from cochsep.store.files import write_csv
from cochsep.tasks.stops.fitting import fit_onset_model, listen, measure_noise, measure_stops
from cochsep.tasks.stops.measures import Measure, summarise
from cochsep.tasks.stops.onsets import burst_mask, channel_onsets
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.report import draw_by_local_snr, tables
from cochsep.tasks.stops.scoring import Scorer
from cochsep.tasks.stops.settings import BayesSettings, OnsetSettings, StopsSettings

PUBLISHED = {
    "e_m": (8.6, 24.8, 62.6, 84.0),
    "e_f": (0.6, 1.4, 2.8, 6.8),
    "p_el": (28.01, 41.56, 70.68, 84.79),
    "p_nr": (0.04, 0.81, 2.81, 9.62),
}
RECIPE = "recipe=paper"
OPEN = OnsetSettings(position="onsets", region="offset")
READINGS = {
    RECIPE: StopsSettings(),
    "bayes.densities=published": StopsSettings(bayes=BayesSettings(densities="published")),
    "bayes.correlation=cosine": StopsSettings(bayes=BayesSettings(correlation="cosine")),
    "bayes.odds=0.1": StopsSettings(bayes=BayesSettings(odds=0.1)),
    "onsets.align=false": StopsSettings(onsets=OnsetSettings(align=False)),
    "onsets.position=onsets": StopsSettings(onsets=replace(OPEN, region="minimum")),
    "... and onsets.region=offset": StopsSettings(onsets=OPEN),
    "... and published densities": StopsSettings(onsets=OPEN, bayes=BayesSettings("published")),
}
ORACLES = {"true times": RECIPE, "true times, region=offset": "... and onsets.region=offset"}


def fit_readings(data: Path, output: Path) -> dict[str, OnsetModel]:
    """Fit every reading. They share what they hear, which is most of the cost."""
    models = {name: OnsetModel(settings) for name, settings in READINGS.items()}
    listeners = {model.settings.onsets.align: model for model in models.values()}
    utterances = [one.read() for one in read_labelled_corpus([data / "phones" / "train"])]
    noises = read_noises(data / "noise" / "train").values()

    @cache
    def heard(align: bool):
        listener = listeners[align]
        speech = [
            listen(listener, w, stops_of(p), voiced=align)
            for w, p in progress(utterances, "Listening")
        ]
        if not align:  # Only the onsets are to differ, so the pitch is the aligned one's.
            pairs = zip(speech, heard(True)[0], strict=True)
            speech = [
                b._replace(hearing=b.hearing._replace(average=a.hearing.average)) for a, b in pairs
            ]
        return speech, [listen(listener, noise, [], voiced=False) for noise in noises]

    fitted = {}
    for name, model in models.items():
        speech, interference = heard(model.settings.onsets.align)
        fitted[name] = fit_onset_model(model, speech, speech, interference)
    write_json(output / "fitted.json", fitted)
    model, (speech, interference) = models[RECIPE], heard(True)
    stops_figures.draw_burst(output / "figure1.png", model, utterances)
    stops_figures.draw_templates(output / "figure2.png", model)
    features = measure_stops(model, speech)[0], measure_noise(model, interference)[0]
    stops_figures.draw_densities(output / "figure3.png", model, *features)
    return models


def score_readings(models: dict[str, OnsetModel], plans) -> dict[str, dict]:
    """Score every reading, and the grouping alone when it is told the true times."""
    scorer, scores = Measure(models[RECIPE].bank), {name: [] for name in [*models, *ORACLES]}
    for plan in progress(plans, "Scoring the readings"):
        mixture, stops = plan.load(), stops_of(plan.utterance.read()[1])
        periphery = Periphery(scorer.bank, mixture.waveform[None])
        aligned, guesses = models[RECIPE].hear(periphery), {}
        for name, model in models.items():
            hearing = aligned
            if not model.settings.onsets.align:
                hearing = aligned._replace(average=model.hear(periphery, voiced=False).average)
            result = model.decide(periphery, hearing)
            whole = name == RECIPE
            guesses[name] = Separation(
                {"speech": result.sources["speech"][0]} if whole else {},
                {"stops": result.masks["stops"][0]}
                | ({"voiced": aligned.voiced[0]} if whole else {}),
                event_times_s={
                    kind: row[~row.isnan()] for kind, row in result.event_times_s.items()
                },
            )
        starts_s = [stop.start_s for stop in stops]
        steps = torch.zeros_like(aligned.average[:, 0], dtype=torch.bool)
        steps[0, [round(start_s * STEP_RATE) for start_s in starts_s]] = True
        for name, model in ((name, models[reading]) for name, reading in ORACLES.items()):
            onsets = channel_onsets(
                aligned.average, model.timing[0], model.settings.onsets.threshold
            )
            mask = burst_mask(aligned.average, onsets, steps, model.timing, model.settings.onsets)
            guesses[name] = Separation(
                {}, {"stops": mask[0].float()}, event_times_s={"stop": torch.tensor(starts_s)}
            )
        truth = scorer.truth(mixture, stops)
        for name, guess in guesses.items():
            scores[name].append(scorer(plan.id, truth, guess))
    return {name: summarise(values) for name, values in scores.items()}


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
        cells = {
            f"{k}_{snr}dB": v for k in keys for snr, v in zip((30, 20, 10, 0), row[k], strict=True)
        }
        rows.append({"system": name} | cells)
    write_csv(path, rows)
    Console(width=130).print(table)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="holds phones/ and noise/, each with train/ and test/"
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--mixtures", type=int, default=56, help="at each SNR")
    parser.add_argument(
        "--only-bundled", action="store_true", help="keep the other scores in OUTPUT"
    )
    args = parser.parse_args()

    utterances = read_labelled_corpus([args.data / "phones" / "test"])
    noises = read_noises(args.data / "noise" / "test")
    plans = plan_noisy(
        utterances, noises, NoisyMixingSettings(args.mixtures, synthetic_noise=True), 0
    )
    if args.only_bundled:
        summaries = json.loads((args.output / "scores.json").read_bytes())
    else:
        models = fit_readings(args.data, args.output)
        stops_figures.draw_example(args.output / "figure6.png", models[RECIPE], utterances, noises)
        summaries = score_readings(models, plans)
    bundled = Separator.load("stops", device="cpu").model
    summaries["bundled model"] = summarise(Scorer(bundled.bank, plans).of_model(bundled))

    write_json(args.output / "scores.json", summaries)
    detectors = {name: summary for name, summary in summaries.items() if name not in ORACLES}
    report(args.output / "table1.csv", ("e_m", "e_f", "false_stops_per_minute"), detectors)
    report(args.output / "table2.csv", ("p_el", "p_nr", "p_outside"), summaries)
    print_tables(RECIPE, tables(summaries[RECIPE]))
    curves = {name: summaries[name]["by_local_snr"] for name in (RECIPE, "bundled model")}
    draw_by_local_snr(args.output / "figure4.png", curves, ["e_m"])
    draw_by_local_snr(args.output / "figure5.png", curves, ["p_el"])


if __name__ == "__main__":
    main()
