"""The study's tables: numbers for the CSV files, and the same rows as text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from cochsep.scoring.intervals import Interval, interval
from cochsep.scoring.metrics import finite
from cochsep.study import paper
from cochsep.study.agreement import Agreement
from cochsep.study.intervals import rates, verdict
from cochsep.study.paper import HMM, HMM_TANDEM, IDEAL, NOTHING, PROPOSED, TANDEM, TRACKS, Condition
from cochsep.tasks.unvoiced.measures import MixtureScore, summarise

Measured = Mapping[Condition, Mapping[str, Tensor]]
"""Each condition's measures, under every draw of the bootstrap."""

_LABELS = {
    "snr_gain_db": "SNR gain (dB)",
    "output_snr_db": "Output SNR (dB)",
    "accuracy": "Accuracy (%)",
    "hit": "HIT (%)",
    "fa": "FA (%)",
    "hit_fa": "HIT-FA (%)",
}
_MAIN_ROWS = (*paper.TABLES, Condition(PROPOSED, TRACKS), Condition(PROPOSED, IDEAL), NOTHING)


class Table(NamedTuple):
    """``rows`` are the CSV's. ``text`` holds a header and then the same rows, for reading."""

    title: str
    rows: list[dict[str, Any]]
    text: list[list[str]]


def _numbers(name: str, found: Interval) -> dict[str, float | None]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(finite, found), strict=True))


def _number(value: float | None, form: str = ".1f") -> str:
    return "" if value is None else format(value, form)


def _text(found: Interval, form: str = ".1f") -> str:
    value, low, high = (_number(finite(part), form) for part in found)
    return f"{value} [{low}, {high}]" if value and low else value or "n/a"


def _scores(
    title: str,
    measured: Measured,
    conditions: Sequence[Condition],
    names: Sequence[str],
    published: Mapping[Condition, Mapping[str, float]],
) -> Table:
    quoted = {name for values in published.values() for name in values}
    header = [label for n in names for label in (_LABELS[n], *["Paper"] * (n in quoted))]
    table = Table(title, [], [["Pitch", "System", *header]])
    for condition in (one for one in conditions if one in measured):
        row: dict[str, Any] = {"pitch": condition.pitch, "system": condition.system}
        text = [condition.pitch, condition.system]
        for name in names:
            found, theirs = interval(measured[condition][name]), published.get(condition, {})
            row |= _numbers(name, found)
            text.append(_text(found))
            if name in quoted:
                row[f"{name}_paper"] = theirs.get(name)
                text.append(_number(theirs.get(name)))
        table.rows.append(row)
        table.text.append(text)
    return table


def table_1(measured: Measured) -> Table:
    """Give SNR gain and accuracy, and the output SNR that the paper leaves out."""
    names = ("snr_gain_db", "accuracy", "output_snr_db")
    return _scores("Table 1. SNR gain and accuracy", measured, _MAIN_ROWS, names, paper.TABLES)


def table_2(measured: Measured) -> Table:
    """Give HIT, FA and their difference."""
    names = ("hit", "fa", "hit_fa")
    return _scores("Table 2. HIT, FA and HIT-FA", measured, _MAIN_ROWS, names, paper.TABLES)


def figure_conditions(measured: Measured, pitch: str) -> list[Condition]:
    """List the feature sets that were scored with this pitch."""
    return [condition for condition in measured if condition.pitch == pitch]


def features(measured: Measured) -> Table:
    """Give the means of Figure 1's curves."""
    rows = [*figure_conditions(measured, HMM), *figure_conditions(measured, IDEAL), NOTHING]
    names = ("accuracy", "hit_fa", "output_snr_db")
    return _scores("Feature sets, over all channels", measured, rows, names, paper.FIGURE)


def curves(measured: Measured, center_hz: Tensor) -> list[dict[str, Any]]:
    """Give Figure 1 as rows."""
    return [
        {"pitch": condition.pitch, "system": condition.system, "channel": channel, "center_hz": hz}
        | _numbers("accuracy", Interval(*parts))
        for condition in measured
        if condition.pitch in (HMM, IDEAL, NOTHING.pitch)
        for channel, (hz, *parts) in enumerate(
            zip(center_hz.tolist(), *interval(measured[condition]["channel_accuracy"]), strict=True)
        )
    ]


def trackers(scores: Mapping[Condition, Sequence[MixtureScore]]) -> Table:
    """Compare the estimates of the pitch with Praat's."""
    names = ("pitch_count_accuracy", "commonest_pitch_count_accuracy", "gross_pitch_error")
    header = ["Pitch", "Count right (%)", "Commonest count (%)", "Gross errors (%)"]
    table = Table("Pitch estimates", [], [header])
    estimates = HMM, HMM_TANDEM, TANDEM, TRACKS
    for pitch in (one for one in estimates if Condition(PROPOSED, one) in scores):
        summary = summarise(scores[Condition(PROPOSED, pitch)])
        table.rows.append({"pitch": pitch} | {name: summary[name] for name in names})
        table.text.append([pitch, *(_number(summary[name]) for name in names)])
    return table


def claims(measured: Measured) -> Table:
    """Test each of the paper's claims whose two sides were run, on their paired difference."""
    table = Table(
        "The paper's claims", [], [["Claim", "Measure", "Difference", "Paper", "Verdict"]]
    )
    for text, first, second, name, theirs, alike in paper.CLAIMS:
        if first in measured and second in measured:
            found = interval(measured[first][name] - measured[second][name])
            outcome = verdict(found, alike)
            row = {"claim": text, "measure": name, **_numbers("difference", found)}
            table.rows.append(row | {"difference_paper": theirs, "verdict": outcome})
            cells = _LABELS[name], _text(found, "+.1f"), _number(theirs, "+.1f")
            table.text.append([text, *cells, outcome])
    return table


def solvers(agreement: Agreement, weights: Tensor, center_hz: Tensor) -> Table:
    """Set the study's solver beside LIBSVM, for each channel and for them all."""
    header = ["Channel", "Measure", agreement.solver, "libsvm", "Difference"]
    table = Table("The solver against LIBSVM", [], [header])
    places = {
        f"{channel} ({center_hz[channel]:.0f} Hz)": slice(index, index + 1)
        for index, channel in enumerate(agreement.channels)
    }
    for label, place in (places | {"all": slice(None)}).items():
        own, exact = (rates(c[..., place], weights) for c in (agreement.own, agreement.exact))
        for name in ("accuracy", "hit_fa"):
            found = interval(own[name] - exact[name])
            values = {"own": finite(own[name][0]), "libsvm": finite(exact[name][0])}
            row = {"channel": label, "measure": name, "solver": agreement.solver, **values}
            table.rows.append(row | _numbers("difference", found))
            cells = *(_number(value, ".2f") for value in values.values()), _text(found, "+.2f")
            table.text.append([label, _LABELS[name], *cells])
    return table
