"""Scores as tables in the terminal."""

from rich.console import Console, RenderableType


def cell(value: float | None, digits: int = 1) -> str:
    """Write a score, which may be undefined."""
    return "n/a" if value is None else f"{value:.{digits}f}"


def print_plainly(*parts: RenderableType) -> None:
    """Print titles and tables, one below the other. Text is never taken for markup."""
    Console(markup=False, highlight=False).print(*parts, sep="\n")
