import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import Mixture
from cochsep.formats.labels import Phone
from cochsep.inference.separation import Separation
from cochsep.pages.example import Example
from cochsep.pages.page import example_html
from cochsep.pages.picture import LEFT, RIGHT, draw_example
from cochsep.tasks.stops.measures import Measure, as_row, ideal_result
from tests.pages.reading import HOSTILE
from tests.signals import RATE


def outcomes(axes):
    """Name each frame's outcome in the lowest channel."""
    labels = [label.get_text() for label in axes.child_axes[0].get_yticklabels()]
    return [labels[value] for value in axes.images[0].get_array()[0]]


def test_the_picture_tells_hits_from_misses_and_its_axis_is_where_the_playhead_runs():
    mask, ideal = torch.tensor([[0.0, 0.4, 0.9, 1.0]] * 2), torch.tensor([[0, 1, 0, 1]] * 2)
    result = Separation({}, {"a": mask}, {"a": torch.tensor([100.0, 1000.0])})
    figure = draw_example(Example(HOSTILE, torch.randn(480), result, Separation({}, {"a": ideal})))
    axes = figure.axes[-1]
    assert outcomes(axes) == ["rejected", "miss", "false alarm", "hit"]
    assert axes.get_position().intervalx == pytest.approx([LEFT, RIGHT])
    assert axes.get_xlim() == (0, 0.03)


def test_the_picture_of_stops_agrees_with_their_scores():
    """Two releases are too short to fill a frame. One is found and one missed, and one is false."""
    stops = [Phone(0.2, 0.212, "b"), Phone(0.5, 0.512, "d"), Phone(0.7, 0.76, "t")]
    speech, bank = torch.randn(RATE, generator=torch.Generator().manual_seed(0)), GammatoneBank(4)
    sources = torch.stack([speech, 1e-3 * speech])
    mask = torch.zeros(4, 101)
    mask[:, [20, 21, 35, 71, 72, 73]] = 1
    events = {"stop": torch.tensor([0.21, 0.35, 0.7])}
    result = Separation(
        {"stops": speech}, {"stops": mask}, {"stops": bank.center_hz}, event_times_s=events
    )
    measure = Measure(bank)
    truth = measure.truth(Mixture(sources.sum(0), sources), stops)
    row, ideal = as_row(measure("id", truth, result)), ideal_result(truth)
    example = Example("", sources.sum(0), result, ideal)

    *_, of_mask, of_stops = draw_example(example).axes

    assert (row["stops"], row["missed"], row["false_stops"]) == (3, 1, 1)
    assert of_stops.get_title("left") == "Stops: 2 found, 1 missed, 1 false"
    marked = {line.get_label(): list(line.get_xdata()) for line in of_stops.lines[:3]}
    assert marked == {"found": [0.2, 0.7], "missed": [0.5], "false": [pytest.approx(0.35)]}
    painted = {frame: name for frame, name in enumerate(outcomes(of_mask)) if name != "rejected"}
    hits = dict.fromkeys([20, 21, 71, 72, 73], "hit")
    misses = dict.fromkeys([22, 50, 51, 52, 70, 74, 75, 76], "miss")
    assert painted == hits | misses | {35: "false alarm"}
    assert int(ideal.sources["stops"].count_nonzero()) == round(0.084 * RATE)
    assert 'aria-label="stops: reference"' in example_html(example, "")


def test_a_conversation_of_eight_is_drawn_with_its_turns_and_without_its_masks():
    names = [f"talker{number}" for number in range(1, 9)]
    speaking = dict(zip(names, torch.eye(8).repeat_interleave(10, 1).bool(), strict=True))
    result = Separation(
        dict.fromkeys(names, torch.zeros(12_640)),
        dict.fromkeys(names, torch.ones(2, 80)),
        dict.fromkeys(names, torch.tensor([100.0, 1000.0])),
        100.0 * torch.stack([*speaking.values()]),
        speaking=speaking,
    )
    _, turns, pitch = draw_example(Example("", torch.randn(2, 12_640), result)).axes
    assert [label.get_text() for label in turns.get_yticklabels()] == names
    spans = [bars.get_paths()[0].get_extents().intervalx for bars in turns.collections]
    assert spans == [pytest.approx([n / 10 - 0.005, n / 10 + 0.095]) for n in range(8)]
    assert [text.get_text() for text in pitch.get_legend().get_texts()] == names


def test_a_recording_at_any_rate_can_be_played():
    noise = torch.randn(9766, generator=torch.Generator().manual_seed(0))
    example = Example("A result", noise, Separation({"rest": noise}), sample_rate=97_656)
    assert example_html(example, "").count("data:audio/flac") == 2
