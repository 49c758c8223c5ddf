"""A page of scores, pictures and players, as one file that works offline."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import soundfile
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cochsep.pages.example import Example
from cochsep.pages.picture import LEFT, RIGHT, draw_example
from cochsep.scoring.tables import TextTable

Item = TypeVar("Item")

HEARD_S = 20
"""How much of each example a page holds."""
MOST_ROWS = 600
EXAMPLES_OF_EACH_KIND = 2

_TEMPLATES = Environment(
    loader=PackageLoader("cochsep.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class LongTable(NamedTuple):
    """Rows for a sortable table. ``links`` gives the address for a text in their cells."""

    name: str
    rows: Sequence[Mapping[str, Any]]
    links: Mapping[str, str] | None = None


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Take ``count`` items at even steps, from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[place * (len(items) - 1) // max(1, count - 1)] for place in range(count)]


def best_typical_worst(ranked: Sequence[Item]) -> list[tuple[str, Item]]:
    """Choose the examples from a list that runs from best to worst. None is taken twice."""
    count, places = EXAMPLES_OF_EACH_KIND, range(len(ranked))
    middle = max(0, (len(ranked) - count) // 2)
    kinds = dict.fromkeys(places[middle : middle + count], "Typical")
    count = min(count, len(ranked) // 3)
    kinds |= dict.fromkeys(places[:count], "Best")
    kinds |= dict.fromkeys(places[len(ranked) - count :], "Worst")
    return [(kinds[place], ranked[place]) for place in sorted(kinds)]


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{b64encode(content.getvalue()).decode()}"


def _image(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    return _address("image/png", content)


def _players(example: Example) -> dict[str, str]:
    """Encode the tracks at one gain, so that their levels can be compared."""
    tracks = {"mixture": example.mixture, **example.result.sources}
    references = example.truth.sources if example.truth else {}
    tracks |= {f"{name}: reference": waveform for name, waveform in references.items()}
    gain = 0.9 / torch.cat(list(tracks.values())).abs().max().clamp_min(1e-20)
    players = {}
    for name, waveform in tracks.items():
        content, samples = io.BytesIO(), (gain * waveform).numpy()
        soundfile.write(content, samples, example.sample_rate, "PCM_16", format="WAV")
        players[name] = _address("audio/wav", content)
    return players


def _encoded(example: Example) -> dict[str, Any]:
    example = example.start(HEARD_S)
    return {
        "title": example.title,
        "seconds": example.duration_s,
        "picture": _image(draw_example(example._replace(title=""))),
        "players": _players(example),
    }


def _bounded(listing: LongTable) -> dict[str, Any]:
    """Keep the first and last thirds of the room whole, and spread the rest over the middle."""
    rows, third = list(listing.rows), MOST_ROWS // 3
    if len(rows) > MOST_ROWS:
        rows = [*rows[:third], *evenly(rows[third:-third], third), *rows[-third:]]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    shown = {"rows": rows, "columns": columns, "total": len(listing.rows), "third": third}
    return shown | {"name": listing.name, "links": listing.links or {}}


def example_html(example: Example) -> str:
    """Give an example's picture and players, for a notebook."""
    return _TEMPLATES.get_template("example.html").render(example=_encoded(example))


def page_html(
    title: str,
    tables: Sequence[TextTable] = (),
    examples: Sequence[Example] = (),
    listing: LongTable | None = None,
    figures: Sequence[Figure] = (),
) -> bytes:
    """Give a whole page. Its size does not depend on the number of rows or the examples' length."""
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        tables=tables,
        figures=[_image(figure) for figure in figures],
        examples=[_encoded(example) for example in examples],
        listing=listing and _bounded(listing),
        left=LEFT,
        right=RIGHT,
    )
    return page.encode(errors="replace")  # A file's name need not be valid Unicode.
