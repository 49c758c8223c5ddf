"""Following people through a recording, on made-up embeddings whose owners are known."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cochsep.formats.rttm import rttm
from cochsep.inference.second_pass import Backlog
from cochsep.inference.separation import Separation, concatenate
from cochsep.tasks.talkers.conversation import Conversation
from cochsep.tasks.talkers.routing import posteriors
from cochsep.tasks.talkers.track_cues import TrackCues
from cochsep.tasks.talkers.turns import Stretches, divide
from tests.signals import noise

PEOPLE = torch.eye(10, 48)


@pytest.mark.parametrize(("count", "people"), [(1, 2), (2, 3), (4, 2)])
def test_posteriors_equal_a_sum_over_every_path(count, people):
    scores, costs = noise(count, people, people), noise(count, 2, seed=1).abs()
    expected, pairs = torch.zeros_like(scores), itertools.product(range(people), repeat=2)
    for path in map(torch.tensor, itertools.product(pairs, repeat=count)):
        places = range(count), *path.T
        expected[places] += (
            scores[places].sum() - (costs[1:] * path.diff(dim=0).bool()).sum()
        ).exp()
    torch.testing.assert_close(posteriors(scores, costs), expected / expected[0].sum())


def test_posteriors_in_blocks_are_those_of_the_whole_chain():
    scores, costs = noise(101, 2, 2), noise(101, 2, seed=1).abs()
    moves = [torch.kron(*(-cost[:, None, None] * (1 - torch.eye(2))).exp()) for cost in costs]
    odds, before, after = scores.exp().flatten(1), [torch.ones(4)], [torch.ones(4)]
    for step in range(100):
        before.append(F.normalize(before[-1] * odds[step] @ moves[step + 1], dim=0))
        after.append(F.normalize(after[-1] * odds[100 - step] @ moves[100 - step], dim=0))
    expected = F.normalize(torch.stack(before) * odds * torch.stack(after[::-1]), 1)
    # At these costs, what lies beyond a block's context is forgotten to about a millionth.
    torch.testing.assert_close(posteriors(scores, costs).flatten(1), expected, atol=1e-4, rtol=0)


def stretches_of(first, second=None, seed=0):
    """Each track's owner in each stretch of 0.4 s, or -1 for silence."""
    owners = torch.tensor([first, second or [-1] * len(first)]).T
    speech = (owners >= 0).float()
    embeddings = (8 * PEOPLE[owners] + 0.5 * noise(*owners.shape, 48, seed=seed)).float()
    return Stretches(
        embeddings * speech[..., None], 0.4 * speech, 0 * speech, 0.5 * speech, 0.1 * speech.prod(1)
    )


def divided(*owners, talkers=None, seed=0):
    return divide(stretches_of(*owners, seed=seed), talkers)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8])
def test_turns_on_one_track_go_to_their_people_in_order_of_first_speech(count):
    owners = [turn % count for turn in range(4 * count) for _ in range(4 + turn % 5)]
    division = divided(owners, seed=count)
    assert (division.talkers, division.unsure) == (count, False)
    assert division.people[:, 0].tolist() == owners


def test_more_people_than_the_limit_are_doubted():
    division = divided([turn % 9 for turn in range(27) for _ in range(7)])
    assert (division.talkers, division.unsure) == (8, True)


def test_an_hour_invents_nobody_and_finds_someone_who_says_little():
    owners = [turn % 3 for turn in range(900) for _ in range(10)]
    owners[5000:5010] = [3] * 10
    assert divided(owners).people[:, 0].tolist() == owners


def test_tracks_that_change_places_are_put_back():
    first = [0] * 20 + [1] * 12
    people = divided(first, [1 - owner for owner in first]).people
    assert people.tolist() == [[0, 1]] * 20 + [[1, 0]] * 12


def test_one_voice_that_wanders_between_the_tracks_is_one():
    assert divided([0] * 9 + [-1] * 9, [-1] * 9 + [0] * 9).talkers == 1


@pytest.mark.parametrize(("overlap", "talkers"), [(0.04, 1), (0.25, 2)])
def test_like_voices_are_two_people_if_they_overlap_more_than_echoes_do(overlap, talkers):
    stretches = stretches_of([0] * 30, [0] * 30)
    stretches.embedding[:, 1] += 4.5 * PEOPLE[1]  # A cosine distance of 0.13.
    stretches.overlap_s[:] = overlap * 0.4
    assert divide(stretches).talkers == talkers


@pytest.mark.parametrize(("overlap_s", "talkers"), [(0.0, 3), (0.1, 2)])
def test_a_third_voice_must_differ_more_where_two_people_talk_at_once(overlap_s, talkers):
    stretches = stretches_of([0] * 30, [1] * 30)
    stretches.embedding[15:, 0] += 11 * PEOPLE[2]  # A cosine distance of 0.41.
    stretches.overlap_s[:] = overlap_s
    assert divide(stretches).talkers == talkers


@pytest.mark.parametrize(("side", "talkers"), [(1.0, 2), (0.3, 1)])
def test_like_voices_are_two_people_only_from_opposite_sides(side, talkers):
    stretches, right = stretches_of([0] * 40), torch.arange(40) // 10 % 2
    stretches.side[:, 0] = side * (2 * right - 1)
    people = divide(stretches).people[:, 0]
    assert torch.equal(people, right * (talkers - 1))


RATE, TURN_FRAMES = 22_050, 200


def pieces_of(owners, size, gains=None):
    """Turns of 2 s on the first track, each of which ends in 0.4 s of silence. -1 is music."""
    frames = len(owners) * TURN_FRAMES
    sound = (torch.arange(frames) % TURN_FRAMES < 160).float()
    speech = sound * (torch.tensor(owners) >= 0).repeat_interleave(TURN_FRAMES)
    voices = 0.2 * PEOPLE[owners].repeat_interleave(TURN_FRAMES, 0).T * speech
    level = sound * (2 + torch.sin(torch.arange(frames) / 5))
    if gains is not None:
        level *= torch.tensor(gains).repeat_interleave(TURN_FRAMES)
    cues = TrackCues(level, speech, speech, 0 * level, 0 * level, voices).packed()
    embeddings = torch.stack([cues, 0 * cues])
    wave = noise(frames * RATE // 100).float()
    wave *= sound[torch.arange(len(wave)) * 100 // RATE]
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
            frame_notes={"track_cues": embeddings[..., now]},
        )


def reviewed(pieces, talkers=None):
    backlog = Backlog(Conversation(RATE, talkers))
    for piece in pieces:
        backlog.add(piece)
    return concatenate(list(backlog.revised()))


@pytest.mark.parametrize("size", [1400, 300])
def test_each_turn_moves_with_its_mask_and_pitch(size):
    owners = [0, 1, 0, 2, 0, 1, 2]
    before = concatenate(list(pieces_of(owners, size)))
    after = reviewed(pieces_of(owners, size))
    assert (after.talkers, *after.doubts.values()) == (3, False)
    for person, name in enumerate(("talker1", "talker2", "talker3")):
        own = torch.tensor(owners) == person
        frames = own.repeat_interleave(TURN_FRAMES) & (before.pitch_hz[0] > 0)
        expected = before.sources["talker1"] * own.repeat_interleave(2 * RATE)
        # A change may fade over the frame at a turn's very edge.
        assert (after.sources[name] - expected).norm() < 0.05 * expected.norm()
        assert torch.equal(after.speaking[name], frames)
        assert torch.equal(after.masks[name][0], frames.float())
        assert torch.equal(after.pitch_hz[person], 100.0 * frames)
    torch.testing.assert_close(sum(after.sources.values()), before.sources["talker1"])


def test_a_voice_far_below_the_recordings_speech_is_nobody():
    owners = [0, 1, 0, 1]
    assert reviewed(pieces_of(owners, 300, [1, 0.1, 1, 0.1])).talkers == 2
    faint = reviewed(pieces_of(owners, 300, [1, 0.01, 1, 0.01]))
    assert (faint.talkers, int(faint.speaking["talker1"].sum())) == (1, 320)


def test_sound_far_from_speech_goes_to_rest():
    before = concatenate(list(pieces_of([0, -1, -1, -1, 0], 300))).sources["talker1"]
    after, middle = reviewed(pieces_of([0, -1, -1, -1, 0], 300)).sources, slice(4 * RATE, 6 * RATE)
    assert torch.equal(after["rest"][middle], before[middle])
    assert not after["talker1"][middle].any()
    torch.testing.assert_close(sum(after.values()), before)
    nobody = reviewed(pieces_of([-1, -1], 300))
    assert (nobody.talkers, list(nobody.sources)) == (0, ["talker1", "talker2", "rest"])


def test_a_stated_number_is_obeyed_and_doubted():
    one = reviewed(pieces_of([0, 1, 0, 1], 800), talkers=1)
    assert (one.talkers, one.doubts["count"], one.sources["talker2"].any()) == (1, True, False)
    for told in (2, 8):
        more = reviewed(pieces_of([0], 800), talkers=told)
        assert (more.talkers, more.doubts["count"], len(more.speaking)) == (told, True, told)


def test_rttm_is_what_pyannote_reads(tmp_path):
    load_rttm = pytest.importorskip("pyannote.database.util").load_rttm
    frames = np.arange(101)
    speaking = {"talker1": (frames < 30) | (frames >= 90), "talker2": abs(frames - 40) <= 20}
    (tmp_path / "a.rttm").write_text("".join(rttm("my talk", speaking, 0.998)))
    found = load_rttm(tmp_path / "a.rttm")["my%20talk"].itertracks(yield_label=True)
    assert [(round(span.start, 3), round(span.end, 3), who) for span, _, who in found] == [
        (0.0, 0.295, "talker1"),
        (0.195, 0.605, "talker2"),
        (0.895, 0.998, "talker1"),
    ]
