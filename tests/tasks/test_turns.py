"""Following people through a recording, on made-up traits whose owners are known."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cochsep.formats.rttm import rttm
from cochsep.inference.second_pass import Backlog
from cochsep.inference.separation import Separation, concatenate
from cochsep.tasks.talkers.conversation import Conversation
from cochsep.tasks.talkers.turns import Stretches, divide, has_third_voice, posteriors
from tests.signals import noise

PEOPLE = torch.eye(3, 48)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_posteriors_equal_a_sum_over_every_path(count):
    scores, changes = noise(count, 4), noise(count, 4, 4, seed=1)[1:]
    expected = torch.zeros_like(scores)
    for path in itertools.product(range(4), repeat=count):
        moves = sum(changes[step, *pair] for step, pair in enumerate(itertools.pairwise(path)))
        expected[range(count), path] += (scores[range(count), path].sum() + moves).exp()
    belief, likelihood = posteriors(scores, changes)
    torch.testing.assert_close(belief, expected / expected[0].sum())
    torch.testing.assert_close(likelihood, expected[0].sum().log())


def stretches_of(first, second=None, seed=0):
    """Each track's owner in each stretch of 0.4 s, or -1 for silence."""
    owners = torch.tensor([first, second or [-1] * len(first)]).T
    speech = (owners >= 0).float()
    traits = 8 * PEOPLE[owners] + 0.5 * noise(*owners.shape, 48, seed=seed).float()
    return Stretches(traits * speech[..., None], 0.4 * speech, 0.1 * speech.prod(1), 0.5 * speech)


def is_split_as(people, owners):
    return people.tolist() in (owners, [1 - owner for owner in owners])


@pytest.mark.parametrize("seed", range(4))
def test_turns_on_one_track_go_to_their_people(seed):
    owners = [turn % 2 for turn in range(8) for _ in range(4 + (turn + seed) % 5)]
    division = divide(stretches := stretches_of(owners, seed=seed))
    assert division.lead > 0
    assert is_split_as(division.people[:, 0], owners)
    assert not has_third_voice(stretches, division.people)


def test_someone_who_says_little_is_found():
    owners = [0] * 700 + [1] * 8 + [0] * 300
    assert is_split_as(divide(stretches_of(owners)).people[:, 0], owners)


def test_tracks_that_change_places_are_put_back():
    first = [0] * 20 + [1] * 12
    people = divide(stretches_of(first, [1 - owner for owner in first])).people
    assert people.tolist() == [[0, 1]] * 20 + [[1, 0]] * 12


def test_one_voice_that_wanders_between_the_tracks_is_one():
    assert divide(stretches_of([0] * 9 + [-1] * 9, [-1] * 9 + [0] * 9)).lead < 0


def test_a_third_voice_is_noticed():
    stretches = stretches_of([turn % 3 for turn in range(9) for _ in range(7)])
    assert has_third_voice(stretches, divide(stretches).people)


RATE, TURN_FRAMES = 22_050, 200


def pieces_of(owners, size):
    """Turns of 2 s on the first track, each of which ends in 0.4 s of silence."""
    frames = len(owners) * TURN_FRAMES
    speech = (torch.arange(frames) % TURN_FRAMES < 160).float()
    voices = 0.2 * PEOPLE[owners].repeat_interleave(TURN_FRAMES, 0).T * speech
    level = speech * (2 + torch.sin(torch.arange(frames) / 5))
    traits = F.pad(
        torch.cat([torch.stack([level, 0 * level, speech]), voices])[None], (0, 0, 0, 0, 0, 1)
    )
    wave = noise(frames * RATE // 100).float()
    wave *= speech[torch.arange(len(wave)) * 100 // RATE]
    for first in range(0, frames, size):
        now, part = (
            slice(first, first + size),
            wave[first * RATE // 100 : (first + size) * RATE // 100],
        )
        yield Separation(
            {"talker1": part, "talker2": 0 * part, "rest": 0 * part},
            {"talker1": speech[None, now], "talker2": 0 * speech[None, now]},
            pitch_hz=torch.stack([100 * speech[now], 0 * speech[now]]),
            times_s=torch.arange(frames)[now] / 100,
            traits=traits[..., now],
        )


def reviewed(pieces, talkers=None, scratch=None):
    backlog = Backlog(Conversation(RATE, talkers), scratch)
    for piece in pieces:
        backlog.add(piece)
    return concatenate(list(backlog.revised()))


@pytest.mark.parametrize(("size", "on_disk"), [(1000, False), (300, False), (300, True)])
def test_each_turn_moves_with_its_mask_and_pitch(size, on_disk, tmp_path):
    owners = [0, 1, 0, 0, 1]
    before = concatenate(list(pieces_of(owners, size)))
    after = reviewed(pieces_of(owners, size), scratch=tmp_path if on_disk else None)
    assert (after.talkers, *after.doubts.values()) == (2, False, False)
    for person, name in enumerate(("talker1", "talker2")):
        own = torch.tensor(owners) == person
        frames = own.repeat_interleave(TURN_FRAMES) & (before.pitch_hz[0] > 0)
        expected = before.sources["talker1"] * own.repeat_interleave(2 * RATE)
        # A change may fade over the frame at a turn's very edge.
        assert (after.sources[name] - expected).norm() < 0.05 * expected.norm()
        assert torch.equal(after.speaking[name], frames)
        assert torch.equal(after.masks[name][0], frames.float())
        assert torch.equal(after.pitch_hz[person], 100.0 * frames)
    torch.testing.assert_close(sum(after.sources.values()), before.sources["talker1"])
    assert not list(tmp_path.iterdir())


def test_a_stated_number_is_obeyed_and_doubted():
    one = reviewed(pieces_of([0, 1, 0, 1], 800), talkers=1)
    assert (one.talkers, one.doubts["count"], one.sources["talker2"].any()) == (1, True, False)
    two = reviewed(pieces_of([0, 0, 0, 0], 800), talkers=2)
    assert (two.talkers, two.doubts["count"]) == (2, True)


def test_rttm_is_what_pyannote_reads(tmp_path):
    load_rttm = pytest.importorskip("pyannote.database.util").load_rttm
    frames = np.arange(101)
    speaking = {"talker1": (frames < 30) | (frames >= 90), "talker2": abs(frames - 40) <= 20}
    (tmp_path / "a.rttm").write_text("".join(rttm("my talk/a", speaking, 0.998)))
    found = load_rttm(tmp_path / "a.rttm")["my%20talk/a"].itertracks(yield_label=True)
    assert [(round(span.start, 3), round(span.end, 3), who) for span, _, who in found] == [
        (0.0, 0.295, "talker1"),
        (0.195, 0.605, "talker2"),
        (0.895, 0.998, "talker1"),
    ]
