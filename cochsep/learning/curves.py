"""A network's losses as it trains: a table, a plot, and TensorBoard events if it is installed."""

import logging
import math
from collections.abc import Sequence
from importlib.util import find_spec

import torch
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.store.files import write_csv
from cochsep.store.folder import Folder

_log = logging.getLogger(__name__)
_ROWS_PER_REPORT = 10
_FIXED = ("step", "learning_rate", "development_loss", "loss")


class Curves:
    """The record of one network's training.

    Attributes:
        rows: The step, learning rate, development loss (or NaN) and loss, and then its terms.
    """

    def __init__(self, folder: Folder, name: str, steps: int, rows: Tensor | None) -> None:
        self._folder, self._name, self._steps = folder, name, steps
        self.rows: list[list[float]] = [] if rows is None else rows.tolist()

    @property
    def best(self) -> float:
        """The lowest development loss so far."""
        return min((row[2] for row in self.rows if not math.isnan(row[2])), default=math.inf)

    def report(
        self,
        step: int,
        rates: Sequence[float],
        terms: Sequence[str],
        losses: Tensor,
        development: float,
    ) -> None:
        """Add the steps up to ``step``, with ``losses`` as ``(steps, terms)``, and show them."""
        first, added = step - len(losses), len(self.rows)
        for block in torch.arange(len(losses)).chunk(_ROWS_PER_REPORT):
            last, means = int(block[-1]), losses[block].mean(0).tolist()
            self.rows.append([first + last + 1, rates[last], math.nan, sum(means), *means])
        self.rows[-1][2] = development
        held_out = "" if math.isnan(development) else f", on development {development:.4g}"
        _log.info(
            "%s, step %d of %d: loss %.4g%s, learning rate %.2g",
            *(
                self._name.capitalize(),
                step,
                self._steps,
                losses.sum(1).mean(),
                held_out,
                rates[-1],
            ),
        )
        names = [*_FIXED, *(f"{term}_loss" for term in terms)]
        table = [dict(zip(names, row, strict=True)) for row in self.rows]
        cells = [{name: _cell(name, value) for name, value in row.items()} for row in table]
        with self._folder.writing(optional=True) as new:
            write_csv(new / f"training/{self._name}.csv", cells)
            save_figure(self._figure(terms), new / f"training/{self._name}.png")
        if find_spec("tensorboard"):
            self._write_events(table[added:], first)

    def _figure(self, terms: Sequence[str]) -> Figure:
        step, rate, development, loss, *parts = torch.tensor(self.rows).T
        figure = Figure((8, 8), layout="constrained")
        top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[3, 3, 1])
        top.plot(step, loss, color=BLUE, label="training")
        if (known := ~development.isnan()).any():
            top.plot(step[known], development[known], ".-", color=ORANGE, label="development")
            kept = step[development.nan_to_num(math.inf).argmin()]
            top.axvline(float(kept), color=GREY, linestyle=":", label="kept")
        for term, part in zip(terms, parts, strict=True):
            middle.plot(step, part, label=term)
        bottom.plot(step, rate, color=GREY)
        top.set(title=f"Training the {self._name}", ylabel="Loss")
        middle.set(ylabel="Terms of the training loss")
        bottom.set(xlabel="Step", ylabel="Learning rate", xlim=(0, self._steps))
        for axes in (top, middle):
            axes.legend(frameon=False)
        return figure

    def _write_events(self, rows: Sequence[dict[str, float]], first: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Purging hides what a killed or replaced run wrote beyond this point.
        with SummaryWriter(
            str(self._folder.path / "training" / self._name), purge_step=first + 1
        ) as writer:
            for row in rows:
                for name, value in row.items():
                    if name != "step" and not math.isnan(value):
                        writer.add_scalar(name, value, int(row["step"]))


def _cell(name: str, value: float) -> object:
    return int(value) if name == "step" else "" if math.isnan(value) else float(f"{value:.6g}")
