"""A sweep's score against each of its keys, and against two at once."""

import math
from collections.abc import Sequence
from itertools import product

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cochsep.scoring.figures import BLUE, GREY
from cochsep.sweeps.names import rounded
from cochsep.sweeps.ranking import Report, Row

_MOST_KEYS = 8
_MOST_VALUES = 16


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _values(rows: Sequence[Row], key: str) -> list[str]:
    values = sorted({row[key] for row in rows})
    return sorted(values, key=float) if all(math.isfinite(_number(v)) for v in values) else values


def _labels(values: Sequence[str]) -> list[str]:
    return [text if len(text) <= 24 else f"...{text[-21:]}" for text in map(rounded, values)]


def _best(report: Report, rows: Sequence[Row]) -> float:
    choose = max if report.higher_is_better else min
    return float(choose((row[report.by] for row in rows), default=math.nan))


def _comparable(axes: Axes, rows: Sequence[Row], *keys: str) -> Sequence[Row]:
    """Keep only the first set of mixtures, unless these keys change them, as an SNR does."""
    first = [row for row in rows if row["set"] == 1]
    if len(first) == len(rows):
        return rows
    suffices = all(_values(first, key) == _values(rows, key) for key in keys)
    axes.set_title("Set 1" if suffices else "Across sets: the mixtures or banks differ", size=10)
    return first if suffices else rows


def _draw_key(axes: Axes, report: Report, rows: Sequence[Row], key: str) -> None:
    rows = _comparable(axes, rows, key)
    values = _values(rows, key)
    numbers = [_number(value) for value in values]
    if all(map(math.isfinite, numbers)):
        places = dict(zip(values, numbers, strict=True))
        axes.set_xscale("log" if numbers[0] > 0 and numbers[-1] > 10 * numbers[0] else "linear")
    else:
        places = {value: place for place, value in enumerate(values)}
    if len(values) <= _MOST_VALUES:
        axes.set_xticks(list(places.values()), _labels(values), rotation=30, parse_math=False)
        axes.minorticks_off()
    best = [_best(report, [row for row in rows if row[key] == value]) for value in values]
    axes.plot([places[row[key]] for row in rows], [row[report.by] for row in rows], ".", c=GREY)
    axes.plot(list(places.values()), best, "o-", c=BLUE, label="best job")
    axes.set_xlabel(key, parse_math=False)
    axes.set_ylabel(report.by, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)


def heat_map(report: Report, rows: Sequence[Row], across: str, down: str) -> list[list[float]]:
    """Give the best score at each pair of two keys' values, and NaN where no job has it."""
    return [
        [
            _best(report, [r for r in rows if (r[across], r[down]) == (x, y)])
            for x in _values(rows, across)
        ]
        for y in _values(rows, down)
    ]


def _draw_pair(axes: Axes, report: Report, rows: Sequence[Row], across: str, down: str) -> None:
    rows = _comparable(axes, rows, across, down)
    grid = heat_map(report, rows, across, down)
    image = axes.imshow(grid, "viridis" if report.higher_is_better else "viridis_r", aspect="auto")
    axes.figure.colorbar(image, ax=axes).set_label(f"Best {report.by}", parse_math=False)
    axes.set_xticks(
        range(len(grid[0])), _labels(_values(rows, across)), rotation=30, parse_math=False
    )
    axes.set_yticks(range(len(grid)), _labels(_values(rows, down)), parse_math=False)
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(down, parse_math=False)
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for y, x in product(range(len(grid)), range(len(grid[0]))):
        if len(grid[0]) <= 6 and not math.isnan(grid[y][x]):
            axes.text(x, y, f"{grid[y][x]:.3g}", ha="center", va="center", size=9, bbox=box)


def draw_keys(report: Report) -> Figure | None:
    """Draw the finished jobs, if any key varies among them."""
    rows = [row for row in report.rows if row["status"] == "finished"]
    rows = [row for row in rows if row.get(report.by) is not None]
    counts = {key: len(_values(rows, key)) for key in report.keys}
    keys = sorted((key for key in counts if counts[key] > 1), key=lambda key: -counts[key])
    if not keys:
        return None
    keys, pair = keys[:_MOST_KEYS], [key for key in keys if counts[key] <= _MOST_VALUES][:2]
    panels = len(keys) + (len(pair) == 2)
    columns, lines = min(3, panels), math.ceil(panels / 3)
    figure = Figure((4.4 * columns, 3.8 * lines), layout="constrained")
    for place, key in enumerate(keys, 1):
        _draw_key(figure.add_subplot(lines, columns, place), report, rows, key)
    if len(pair) == 2:
        _draw_pair(figure.add_subplot(lines, columns, panels), report, rows, *pair)
    return figure
