"""A network's losses as it trains: a table, a plot, and TensorBoard events if it is installed."""

import csv
import logging
import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import torch
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.scoring.figures import BLUE, GREY, ORANGE, save_figure
from cochsep.store.files import write_csv
from cochsep.store.folder import Folder

_log = logging.getLogger(__name__)
_ROWS_PER_REPORT = 10
_LOSS = 4  # The column of the training loss. The loss's terms follow it.


class Curves:
    """The record of one network's training.

    Attributes:
        rows: The step, learning rate, development loss, development score and loss, and then the
            loss's terms. What was not measured at a step is NaN.
    """

    def __init__(
        self, folder: Folder, name: str, steps: int, score: str | None, rows: Tensor | None
    ) -> None:
        """``score`` names the development score, if there is one beside the loss."""
        self._folder, self._name, self._steps, self._score = folder, name, steps, score
        self.rows: list[list[float]] = [] if rows is None else rows.tolist()

    def start(self, development: tuple[float, float]) -> None:
        """Note the development loss and score of the starting weights."""
        self.rows = [[0, math.nan, *development]]
        _log.info("%s, before training: %s", self._name.capitalize(), self._in_words(*development))

    def report(
        self,
        step: int,
        rates: Sequence[float],
        losses: Mapping[str, Tensor],
        development: tuple[float, float],
        kept: int,
    ) -> None:
        """Add the steps up to ``step``, and show them.

        Args:
            step: The latest.
            rates: The learning rate of each new step.
            losses: Each term's value at those steps.
            development: The latest development loss and score.
            kept: The step whose weights would be kept now.
        """
        first, terms = step - len(rates), torch.stack(list(losses.values()), 1)
        for block in torch.arange(len(rates)).chunk(_ROWS_PER_REPORT):
            last, means = int(block[-1]), terms[block].mean(0).tolist()
            self.rows.append([first + last + 1, rates[last], *[math.nan] * 2, sum(means), *means])
        self.rows[-1][2:_LOSS] = development
        self.rows[0] += [math.nan] * (len(self.rows[-1]) - len(self.rows[0]))
        said = f"loss {terms.sum(1).mean():.4g}", self._in_words(*development)
        _log.info(
            "%s, step %d of %d: %s, learning rate %.2g",
            *(self._name.capitalize(), step, self._steps, ", ".join(filter(None, said)), rates[-1]),
        )
        table = self.write([*losses], kept)
        if find_spec("tensorboard"):
            since = first + 1 if first else 0
            self._write_events([row for row in table if row["step"] >= since], since)

    def write(self, terms: Sequence[str], kept: int) -> list[dict[str, float]]:
        """Write the table and the plot, and give the rows by their columns' names."""
        names = [
            "step",
            "learning_rate",
            "development_loss",
            self._score and f"development_{self._score}",
        ]
        names += ["loss", *(f"{term}_loss" for term in terms)]
        table = [{n: value for n, value in zip(names, row, strict=True) if n} for row in self.rows]
        cells = [
            {name: _cell(name, value) for name, value in row.items()}
            | {"kept": int(row["step"] == kept)}
            for row in table
        ]
        with self._folder.writing(optional=True) as new:
            write_csv(new / f"training/{self._name}.csv", cells)
            save_figure(self._figure(terms, kept), new / f"training/{self._name}.png")
        return table

    def _in_words(self, loss: float, score: float) -> str:
        measured = {"development loss": loss, f"development {self._score}": score}
        return ", ".join(
            f"{name} {one:.4g}" for name, one in measured.items() if not math.isnan(one)
        )

    def _figure(self, terms: Sequence[str], kept: int) -> Figure:
        step, rate, held_loss, held_score, loss, *parts = torch.tensor(self.rows).T
        heights = [3] * (3 if self._score else 2) + [1]
        figure = Figure((8, 1 + sum(heights)), layout="constrained")
        *panels, bottom = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        top, whole, split = panels[0], panels[-2], panels[-1]
        whole.plot(step, loss, color=BLUE, label="training")
        for axes, values in ((whole, held_loss), (top, held_score)):
            if (known := ~values.isnan()).any():
                axes.plot(step[known], values[known], ".-", color=ORANGE, label="development")
        top.axvline(kept, color=GREY, linestyle=":", label=f"kept: step {kept}")
        for term, part in zip(terms, parts, strict=True):
            split.plot(step, part, label=term)
        bottom.plot(step, rate, color=GREY)
        top.set(title=f"Training the {self._name}", ylabel=self._score)
        whole.set(ylabel="Loss")
        split.set(ylabel="Terms of the training loss")
        bottom.set(
            xlabel="Step", ylabel="Learning rate", xlim=(-self._steps / 50, 1.02 * self._steps)
        )
        for axes in panels:
            axes.legend(frameon=False)
        return figure

    def _write_events(self, rows: Sequence[dict[str, float]], since: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Purging hides what a killed or replaced run wrote beyond this point.
        with SummaryWriter(
            str(self._folder.path / "training" / self._name), purge_step=since
        ) as writer:
            for row in rows:
                for name, value in row.items():
                    if name != "step" and not math.isnan(value):
                        writer.add_scalar(name, value, int(row["step"]))


def mark_kept(folder: Folder, name: str, step: int) -> None:
    """Redraw a finished training's curves with another step marked as kept.

    The training must have had no development score but its loss.
    """
    with (folder.path / f"training/{name}.csv").open(encoding="utf-8") as file:
        (*names, _), *lines = csv.reader(file)
    rows = [[float(cell or "nan") for cell in line[:-1]] for line in lines]
    rows = [[*row[: _LOSS - 1], math.nan, *row[_LOSS - 1 :]] for row in rows]
    curves = Curves(folder, name, int(rows[-1][0]), None, torch.tensor(rows, dtype=torch.float64))
    curves.write([one.removesuffix("_loss") for one in names[_LOSS:]], step)


def _cell(name: str, value: float) -> object:
    return int(value) if name == "step" else "" if math.isnan(value) else float(f"{value:.6g}")
