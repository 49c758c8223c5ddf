"""The cross-validation of a bank's C and gamma, as a table and a picture."""

from collections.abc import Iterator
from itertools import product

from matplotlib.figure import Figure
from torch import Tensor

from cochsep.settings import SvmSettings


def search_rows(
    accuracy: Tensor, center_hz: Tensor, settings: SvmSettings
) -> Iterator[dict[str, float]]:
    """Give a row for each channel, gamma and C. ``accuracy`` is ``(channels, gammas * Cs)``."""
    grid = list(product(settings.gamma, settings.C))
    for channel, (hz, values) in enumerate(zip(center_hz.tolist(), accuracy.tolist(), strict=True)):
        for (gamma, cost), value in zip(grid, values, strict=True):
            row = {"channel": channel, "center_hz": round(hz, 1), "C": cost, "gamma": gamma}
            yield row | {"accuracy": round(value, 3)}


def draw_search(accuracy: Tensor, center_hz: Tensor, settings: SvmSettings) -> Figure:
    """Draw each channel's best accuracy, and how far each C and gamma falls short of it."""
    grid, channels = accuracy.numpy(), range(len(accuracy))
    best, chosen = grid.max(1), grid.argmax(1)
    labels = [f"C={cost:g}, gamma={gamma:g}" for gamma, cost in product(settings.gamma, settings.C)]
    figure = Figure((10, 4.5 + 0.2 * len(labels)), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[10, 5 + len(labels)])
    top.plot(channels, best, ".-")
    top.set(title="Cross-validation of the SVMs", ylabel="Best accuracy (%)")
    image = bottom.imshow((best[:, None] - grid).T, "viridis_r", aspect="auto", vmin=0)
    bottom.plot(channels, chosen, "k.", markersize=3, label="chosen")
    bottom.set_yticks(range(len(labels)), labels)
    ticks = channels[:: max(1, len(channels) // 8)]
    bottom.set_xticks(ticks, [f"{hz:.0f}" for hz in center_hz[list(ticks)].tolist()])
    bottom.set_xlabel("Centre frequency (Hz)")
    figure.colorbar(image, ax=bottom, label="Points below the best (dots: chosen)")
    return figure
