import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from cochsep.pitch.tracker import BLOCK_FRAMES, MARGIN_FRAMES, PitchTracker, Salience
from cochsep.settings import PitchSettings
from tests.signals import noise

BINS = 6
LOOSE = PitchSettings(
    transitions=[[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]], max_step=1, jump=0.02
)


def random_salience(batch, frames, seed):
    two = 2 * noise(batch, frames, BINS, BINS, seed=seed).float()
    none, one = (
        5 * noise(batch, frames, seed=seed + 1),
        4 * noise(batch, frames, BINS, seed=seed + 2),
    )
    hz = 100.0 + torch.arange(BINS).expand(batch, frames, -1)
    return Salience(none.float() + 3, one.float() + 1, two + two.mT, hz)


def textbook_viterbi(salience, settings):
    """Enumerate every state and transition. Silence precedes and follows the recording."""
    pairs = itertools.combinations_with_replacement(range(BINS), 2)
    states = [(), *((i,) for i in range(BINS)), *pairs]

    def step(old, new):
        density = np.exp(-abs(new - old - settings.step_mean) / settings.step_scale)
        return max(
            density / (2 * settings.step_scale) * (abs(new - old) <= settings.max_step),
            settings.jump,
        )

    def transition(old, new):
        matchings = itertools.product(itertools.permutations(old), itertools.permutations(new))
        best = max(np.prod([step(*pair) for pair in zip(a, b, strict=False)]) for a, b in matchings)
        return settings.transitions[len(old)][len(new)] * best / BINS ** max(0, len(new) - len(old))

    with np.errstate(divide="ignore"):
        moves = np.log([[transition(old, new) for new in states] for old in states])
    score, pointers = moves[0], []
    for frame in range(salience.none.shape[1]):
        score = score + [salience[len(state)][0, frame][state].item() for state in states]
        pointers.append((score[:, None] + moves).argmax(0))
        score = (score[:, None] + moves).max(0)
    path = [0]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    return [[100.0 + i for i in states[s]] + [0.0] * (2 - len(states[s])) for s in path[:0:-1]]


@pytest.mark.parametrize("settings", [PitchSettings(), PitchSettings(max_step=2), LOOSE])
@pytest.mark.parametrize("seed", range(0, 12, 3))
def test_path_equals_textbook_viterbi(settings, seed):
    salience = random_salience(1, 45, seed)
    expected = textbook_viterbi(salience, settings)
    assert PitchTracker(BINS, settings)(salience)[0].T.tolist() == expected
    assert len({sum(hz > 0 for hz in frame) for frame in expected}) > 1


def test_a_shortlist_that_holds_every_plausible_bin_changes_nothing():
    salience = random_salience(1, 45, 0)
    implausible = -200.0 * (noise(1, 45, BINS, seed=5).argsort(-1) >= 3)
    two = salience.two + implausible[..., None] + implausible[..., None, :]
    salience = salience._replace(one=salience.one + implausible, two=two)
    found = PitchTracker(BINS, replace(LOOSE, candidates=3))(salience)
    assert found[0].T.tolist() == textbook_viterbi(salience, LOOSE)


def test_blocks_join_into_the_path_of_the_whole():
    salience = random_salience(1, 170, 0)
    assert PitchTracker(BINS, LOOSE)(salience)[0].T.tolist() == textbook_viterbi(salience, LOOSE)


def test_a_recording_ignores_its_batch_and_its_padding():
    salience, tracker = random_salience(3, 120, 0), PitchTracker(BINS, PitchSettings())
    together = tracker(salience, torch.arange(120) < torch.tensor([[120], [67], [5]]))
    alone = tracker(Salience(*(part[1:2, :67] for part in salience[:4])))
    assert torch.equal(together[1, :, :67], alone[0])
    assert not together[1, :, 67:].any()


def test_evidence_beyond_the_margin_is_not_used():
    # With flat scores and no way to jump, an unbounded decoder would follow the last frame.
    settings = PitchSettings(step_mean=0, step_scale=0.05)
    tracker, paths = PitchTracker(BINS, settings), []
    for favourite in (0, 5):
        flat = random_salience(1, BLOCK_FRAMES + MARGIN_FRAMES + 5, 0)
        one = torch.zeros_like(flat.one)
        one[:, -5:, favourite] = 100
        paths.append(tracker(Salience(flat.none - 99, one, flat.two - 99, flat.pitch_hz))[0, 0])
    assert torch.equal(paths[0][:BLOCK_FRAMES], paths[1][:BLOCK_FRAMES])
    assert (paths[0][-1], paths[1][-1]) == (100, 105)
