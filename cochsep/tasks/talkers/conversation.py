"""Give each person one track through a whole recording, and say when they speak."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, local_mean
from cochsep.auditory.regions import local_best, run_lengths
from cochsep.auditory.upper_band import at_samples
from cochsep.inference.second_pass import SecondPass
from cochsep.inference.separation import Separation
from cochsep.tasks.talkers import turns
from cochsep.tasks.talkers.chunk_alignment import TALKERS
from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork
from cochsep.tasks.talkers.streams import swap_where
from cochsep.tasks.talkers.turns import Stretches, divide, has_third_voice

_DIP_REACH_FRAMES = 14
_SHARE_RADIUS_FRAMES = 8
_LEAK_SHARE, _OWN_SHARE = 0.03, 0.2  # Of the energy. A track with less only echoes the other.
_TWO_PITCHES = 0.2  # Weak evidence of overlap, since an echo also has a pitch.
_LONGEST_GAP_FRAMES = 30  # As in NIST's Rich Transcription, a pause under 0.3 s ends no turn.
_SHORTEST_TURN_FRAMES = 10


def describe_tracks(
    network: VoiceNetwork, tracks: Tensor, pitch_hz: Tensor, valid_frames: Tensor
) -> Tensor:
    """Give a result's ``traits`` for the tracks ``(batch, 2, samples)`` and their pitch.

    For each frame they are the level of both tracks, how much they overlap, how surely
    this one holds someone's own speech, and the network's traits.
    """
    # Scaled first, so that the squares of very faint or very loud input stay in range.
    powers = network.powers(tracks / tracks.abs().amax((1, 2), keepdim=True).clamp_min(1e-30))
    speech, traits = network(powers.flatten(0, 1), valid_frames.repeat_interleave(2, 0))
    powers = powers * valid_frames[:, None, :, None]
    energy, lead = powers.sum(-1), (powers - powers.flip(1)).clamp_min_(0).sum(-1)
    total = energy.sum(1, keepdim=True).expand_as(energy)
    share, lead = local_mean(torch.stack([energy, lead]), total, _SHARE_RADIUS_FRAMES)
    own = ((share - _LEAK_SHARE) / (_OWN_SHARE - _LEAK_SHARE)).clamp(0, 1)[..., None]
    heard = torch.cat([speech.sigmoid()[..., None], traits], -1).view(*energy.shape, -1) * own
    # A grouping that is only unsure gives both tracks the same sound, and then neither leads.
    overlap = 2 * lead.minimum(lead.flip(1)) + _TWO_PITCHES * (pitch_hz > 0).all(1, keepdim=True)
    overlap = overlap * heard[..., 0].amax(1, keepdim=True)
    return torch.cat([torch.stack([total.sqrt(), overlap], -1), heard], -1).mT


class Conversation(SecondPass):
    """Keeps about 5 MB for each hour of a recording."""

    def __init__(self, sample_rate: int, talkers: int | None) -> None:
        """``talkers`` is their number, if that is known."""
        self._sample_rate, self._talkers = sample_rate, talkers
        self._stretches: list[Stretches] = []
        self._lengths: list[Tensor] = []
        self._heard: list[Tensor] = []

    def note(self, piece: Separation) -> None:
        """Cut a piece at the dips in its level, and sum up each stretch."""
        assert piece.traits is not None
        (level, overlap), speech = piece.traits[0, :2], piece.traits[:, 2]
        dips = local_best(-F.avg_pool1d(level[None], 5, 1, 2, False, False)[0], _DIP_REACH_FRAMES)
        starts = F.pad(dips[1:], (1, 0), value=True)
        firsts = starts.nonzero()[:, 0]
        members = (
            starts.cumsum(0) - 1 == torch.arange(len(firsts), device=dips.device)[:, None]
        ).float()
        self._stretches.append(
            Stretches(
                (members @ piece.traits[:, 3:].mT).transpose(0, 1),
                members @ speech.T / FRAME_RATE,
                members @ overlap / FRAME_RATE,
                speech[:, firsts].T,
            )
        )
        self._lengths.append(members.sum(1).long())
        self._heard.append(speech > 0.5)

    def _decide(self, stretches: Stretches) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Give who gets each stretch's tracks, how many talk, and the doubts."""
        division = divide(stretches)
        two = division.lead > 0
        unsure = division.lead.abs() < turns.UNSURE
        if self._talkers is not None:
            told = torch.full_like(two, self._talkers == 2)
            two, unsure = told, (two != told) & ~unsure
        people, third = division.people * two, torch.zeros_like(two)
        if stretches.speech_s.sum() > 3 * turns.LEAST_THIRD_S:
            third = has_third_voice(stretches, division.people) & (division.lead > 0)
        return people, 1 + two.long(), {"count": unsure, "third_voice": third}

    def revise(self, pieces: Iterable[Separation]) -> Iterator[Separation]:
        """Move the tracks, masks and pitches to their people. Tracks fade over one frame."""
        stretches = Stretches(*map(torch.cat, zip(*self._stretches, strict=True)))
        people, talkers, doubts = self._decide(stretches)
        lengths, heard = torch.cat(self._lengths), torch.cat(self._heard, 1)
        # Each person's own row: which tracks they get in each frame, and one frame more.
        gets = (torch.arange(2, device=people.device)[:, None, None] == people.T).repeat_interleave(
            lengths, 2
        )
        speaking = _turns((gets & heard).any(1))
        gets = torch.cat([gets, gets[..., -1:]], -1)
        second_leads = (stretches.speech_s.diff()[:, 0] > 0).repeat_interleave(lengths)
        talkers, frame, sample = talkers * speaking.any(), 0, 0
        for piece in pieces:
            frames, samples = len(piece.times_s), len(piece.sources["rest"])
            now, own = slice(frame, frame + frames), gets[..., frame : frame + frames + 1].float()
            gains = at_samples(own, sample, samples, self._sample_rate, frame)
            first, second = swap_where(own[..., :-1] * piece.pitch_hz, second_leads[now]).unbind(1)
            yield replace(
                piece,
                sources=piece.sources | _moved(piece.sources, gains),
                masks=_moved(piece.masks, own[:, :, None, :-1]),
                pitch_hz=first.where(first > 0, second),
                speaking=dict(zip(TALKERS, speaking[:, now], strict=True)),
                talkers=talkers,
                doubts=doubts,
            )
            frame, sample = frame + frames, sample + samples


def _moved(named: dict[str, Tensor], gains: Tensor) -> dict[str, Tensor]:
    first, second = (named[name] for name in TALKERS)
    return dict(zip(TALKERS, (gains[:, 0] * first).addcmul_(gains[:, 1], second), strict=True))


def _turns(heard: Tensor) -> Tensor:
    """Bridge the short pauses within ``(people, frames)``, then drop the short sounds."""
    gaps = run_lengths(~F.pad(heard, (_LONGEST_GAP_FRAMES,) * 2))
    bridged = gaps[:, _LONGEST_GAP_FRAMES:-_LONGEST_GAP_FRAMES] < _LONGEST_GAP_FRAMES
    return run_lengths(bridged) >= _SHORTEST_TURN_FRAMES
