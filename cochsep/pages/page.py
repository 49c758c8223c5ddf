"""A page of scores, pictures and players, as one file that works offline."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import soundfile
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.pages.about import counted
from cochsep.pages.example import Example
from cochsep.pages.listing import Item, LongTable, laid_out
from cochsep.pages.picture import LEFT, RIGHT, WIDTH_INCHES, draw_example
from cochsep.pages.turns import DOUBTS, Timeline, clock, timeline
from cochsep.scoring.guide import Guide
from cochsep.scoring.tables import TextTable, cell

HEARD_S = 20
"""How much of each example a page holds."""
EXAMPLES_OF_EACH_KIND = 2

_LEAST_DPI = 100
_TEMPLATES = Environment(
    loader=PackageLoader("cochsep.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"clock": clock, "counted": counted, "decimals": cell}
_TEMPLATES.tests["timeline"] = lambda value: isinstance(value, Timeline)
_TEMPLATES.globals |= {"left": LEFT, "right": RIGHT}


class Player(NamedTuple):
    """A track's name, and its audio as a data URL."""

    name: str
    address: str


def best_typical_worst(ranked: Sequence[Item]) -> list[tuple[str, Item]]:
    """Choose the examples from a list that runs from best to worst. None is taken twice."""
    count, places = EXAMPLES_OF_EACH_KIND, range(len(ranked))
    middle = max(0, (len(ranked) - count) // 2)
    kinds = dict.fromkeys(places[middle : middle + count], "Typical")
    count = min(count, len(ranked) // 3)
    kinds |= dict.fromkeys(places[:count], "Best")
    kinds |= dict.fromkeys(places[len(ranked) - count :], "Worst")
    return [(kinds[place], ranked[place]) for place in sorted(kinds)]


def png(figure: Figure, dpi: float = _LEAST_DPI) -> bytes:
    """Render a figure for a page."""
    figure.savefig(content := io.BytesIO(), format="png", dpi=dpi)
    return content.getvalue()


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _players(example: Example) -> list[list[Player]]:
    """Give rows of players, in which each estimate stands beside its reference.

    All have one gain, so that their levels can be compared.
    """
    sources, references = example.result.sources, example.truth.sources if example.truth else {}
    tracks = [example.mixture, *sources.values(), *references.values()]
    gain = 0.9 / max(1e-20, *(float(track.abs().max()) for track in tracks))
    # FLAC states a high rate in tens of hertz. That changes the speed by less than 0.01 %.
    rate = example.sample_rate if example.sample_rate < 2**16 else round(example.sample_rate, -1)

    def player(name: str, waveform: Tensor) -> Player:
        content, channels = io.BytesIO(), torch.atleast_2d(gain * waveform)
        # A browser would take more than two channels for surround sound, or refuse them.
        samples = (channels if len(channels) <= 2 else channels.mean(0, keepdim=True)).T.numpy()
        soundfile.write(content, samples, rate, "PCM_16", format="FLAC")
        silent = "" if waveform.any() else " (silent here)"
        return Player(name + silent, _address("audio/flac", content.getvalue()))

    pairs = []
    for name, reference in references.items():
        estimate = [player(name, sources[name])] if name in sources else []
        pairs.append([*estimate, player(f"{name}: reference", reference)])
    mixture = [player("mixture", example.mixture)]
    others = [player(name, track) for name, track in sources.items() if name not in references]
    return [mixture, *pairs, others] if pairs else [mixture + others]


def _encoded(example: Example) -> dict[str, Any]:
    example = example.start(HEARD_S)
    figure, result = draw_example(example._replace(title="")), example.result
    # Each frame gets a pixel, or else a short burst could vanish.
    dpi = max(_LEAST_DPI, example.duration_s * FRAME_RATE / (WIDTH_INCHES * (RIGHT - LEFT)))
    return {
        "title": example.title,
        "id": example.id,
        "kind": example.kind,
        "seconds": example.duration_s,
        "picture": _address("image/png", png(figure, dpi)),
        "shape": [round(_LEAST_DPI * inches) for inches in figure.get_size_inches()],
        "panels": [axes.get_title("left") for axes in figure.axes],
        "players": _players(example),
        "timeline": None if example.truth else timeline(result.speaking),
        "talkers": None if result.talkers is None else int(result.talkers),
        "doubts": [DOUBTS.get(name, name) for name, held in result.doubts.items() if held],
    }


def example_html(example: Example, about: str) -> str:
    """Give an example's picture and players under the sentence ``about``, for a notebook."""
    text = _TEMPLATES.get_template("notebook.html").render(example=_encoded(example), about=about)
    return text.encode(errors="replace").decode()


def page_html(
    title: str,
    about: str,
    *,
    tables: Sequence[TextTable] = (),
    listing: LongTable | None = None,
    notes: Sequence[str] = (),
    glossary: Mapping[str, str] | None = None,
    figures: Mapping[str, bytes] | None = None,
    examples: Sequence[Example] = (),
    guide: Guide = Guide(),  # noqa: B008
) -> bytes:
    """Give a whole page. Its size does not depend on the number of rows or the examples' length.

    Args:
        title: Its heading.
        about: Says what was separated, by which model and from what data.
        tables: The scores.
        listing: A row for each mixture, recording or job.
        notes: What to know about the listing's rows.
        glossary: The meaning of each heading in the tables, or else of those in the listing.
        figures: PNG files, by their captions.
        examples: Recordings to hear.
        guide: Explains their tracks and references.
    """
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        about=about,
        tables=tables,
        listing=listing and laid_out(listing, examples),
        notes=notes,
        glossary={label: meaning for label, meaning in (glossary or {}).items() if meaning},
        figures={text: _address("image/png", file) for text, file in (figures or {}).items()},
        examples=[_encoded(example) for example in examples],
        guide=guide,
        has_truth=any(example.truth for example in examples),
        has_ideal_masks=any(example.truth and example.truth.masks for example in examples),
        has_masks=any(example.shown_masks for example in examples),
    )
    return page.encode(errors="replace")  # A file's name need not be valid Unicode.
