"""Give each person one track through a whole recording, and say when they speak."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.auditory.regions import local_best, run_lengths
from cochsep.auditory.upper_band import at_samples
from cochsep.inference.second_pass import SecondPass
from cochsep.inference.separation import Separation
from cochsep.tasks.talkers.chunk_alignment import TALKERS
from cochsep.tasks.talkers.streams import swap_where
from cochsep.tasks.talkers.track_cues import TrackCues
from cochsep.tasks.talkers.turns import MOST_PEOPLE, Division, Stretches, divide

PEOPLE = tuple(f"talker{number}" for number in range(1, MOST_PEOPLE + 1))

_DIP_REACH_FRAMES = 14
_FAINTEST_DB = -30.0  # Against the mean level of the recording's speech.
_LEAST_SPEECH_FRAMES = 20  # With less than a short word, a recording counts as having no speech.
_LONGEST_GAP_FRAMES = 30  # As in NIST's Rich Transcription, a pause under 0.3 s ends no turn.
_SHORTEST_TURN_FRAMES = 10
_PERHAPS_SPEECH = 0.2
_MARGIN_FRAMES = 75  # This much around any speech stays on the tracks, with its breaths and echoes.


class _Notes(NamedTuple):
    """What is kept of each piece of a recording, besides its ``Stretches``. Time is axis 0."""

    lengths: Tensor
    """The length of each stretch, in frames."""
    power: Tensor
    """The mean power of each track's speech in each stretch, ``(stretches, 2)``."""
    speaks: Tensor
    """Whether each track speaks, ``(frames, 2)``."""
    perhaps: Tensor
    """Whether either track might hold speech, by a low threshold: ``(frames,)``."""


class Conversation(SecondPass):
    """The second pass, which does the diarization. It keeps about 4 MB for each hour of audio."""

    def __init__(self, sample_rate: int, talkers: int | None) -> None:
        """``talkers`` is the number of people, if it is known."""
        self._sample_rate, self._talkers = sample_rate, talkers
        self._stretches: list[Stretches] = []
        self._notes: list[_Notes] = []

    def note(self, piece: Separation) -> None:
        """Cut a piece at the dips in its level, and sum up each stretch."""
        cues = TrackCues.unpacked(piece.frame_notes["track_cues"].detach())
        level = F.avg_pool1d(torch.hypot(*cues.amplitude)[None], 5, 1, 2, False, False)[0]
        starts = F.pad(local_best(-level, _DIP_REACH_FRAMES)[1:], (1, 0), value=True)
        firsts, numbers = starts.nonzero()[:, 0], starts.cumsum(0) - 1

        def summed(values: Tensor) -> Tensor:
            sums = values.new_zeros(len(firsts), *values.shape[:-1])
            return sums.index_add_(0, numbers, values.movedim(-1, 0))

        frames = summed(cues.speech)
        weights = cues.speech / frames.clamp_min(1e-6)[numbers].T
        self._stretches.append(
            Stretches(
                summed(cues.embedding).half(),
                frames / FRAME_RATE,
                summed(weights * cues.side),
                cues.speech[:, firsts].T,
                summed(cues.overlap[0]) / FRAME_RATE,
            )
        )
        power = summed(weights * cues.amplitude.double().square())
        perhaps = cues.detected.amax(0) > _PERHAPS_SPEECH
        self._notes.append(_Notes(numbers.bincount(), power, cues.speech.T > 0.5, perhaps))

    def _gated(self) -> tuple[Stretches, _Notes]:
        """Join the pieces' notes, and discard speech that is far below the recording's level."""
        stretches = Stretches(*map(torch.cat, zip(*self._stretches, strict=True)))
        notes = _Notes(*map(torch.cat, zip(*self._notes, strict=True)))
        seconds = stretches.speech_s
        usual = (notes.power * seconds).sum() / seconds.sum().clamp_min(1e-9)
        loud = notes.power > 10 ** (_FAINTEST_DB / 10) * usual
        stretches = stretches._replace(
            embedding=stretches.embedding.float() * loud[..., None],
            speech_s=seconds * loud,
            speaking_on=stretches.speaking_on * loud,
            overlap_s=stretches.overlap_s * loud.any(1),
        )
        speaks = notes.speaks & loud.repeat_interleave(notes.lengths, 0)
        return stretches, notes._replace(speaks=speaks)

    def revise(self, pieces: Iterable[Separation]) -> Iterator[Separation]:
        """Regroup the two tracks, masks and pitches by person, cross-fading over one frame.

        Whatever lies far from all speech, such as music on hold, goes to ``rest``. If no speech is
        found at all, the tracks stay as they are, since the voice network may have missed it.
        """
        stretches, notes = self._gated()
        if _turns(notes.speaks.T).any(0).sum() >= _LEAST_SPEECH_FRAMES:
            division = divide(stretches, self._talkers)
        else:
            own_track = torch.arange(2, device=notes.power.device) * (self._talkers != 1)
            division = Division(own_track.expand_as(notes.power), 0, False)
        names, device = PEOPLE[: max(2, division.talkers, self._talkers or 0)], notes.speaks.device
        # (people, 2, frames): which tracks each person gets. The last frame is repeated below.
        gets = torch.arange(len(names), device=device)[:, None, None] == division.people.T
        gets = gets.repeat_interleave(notes.lengths, 2)
        speaking = torch.cat([_turns(one[None]) for one in (gets & notes.speaks.T).any(1)])
        speaking &= division.talkers > 0
        perhaps = (notes.perhaps[None] | (division.talkers == 0)).float()
        gets &= F.max_pool1d(perhaps, 2 * _MARGIN_FRAMES + 1, 1, _MARGIN_FRAMES) > 0
        gets = torch.cat([gets, gets[..., -1:]], -1)
        second_leads = (stretches.speech_s.diff()[:, 0] > 0).repeat_interleave(notes.lengths)
        frame = sample = 0
        for piece in pieces:
            frames, samples = len(piece.times_s), len(piece.sources["rest"])
            now, own = slice(frame, frame + frames), gets[..., frame : frame + frames + 1].float()
            gains = at_samples(own, sample, samples, self._sample_rate, frame)
            *tracks, dropped = _moved(piece.sources, torch.cat([gains, 1 - gains.sum(0)[None]]))
            first, second = swap_where(own[..., :-1] * piece.pitch_hz, second_leads[now]).unbind(1)
            yield replace(
                piece,
                sources=dict(zip(names, tracks, strict=True))
                | {"rest": piece.sources["rest"] + dropped},
                masks=dict(zip(names, _moved(piece.masks, own[:, :, None, :-1]), strict=True)),
                pitch_hz=first.where(first > 0, second),
                speaking=dict(zip(names, speaking[:, now], strict=True)),
                findings={"talkers": torch.tensor(division.talkers, device=device)},
                doubts={"count": torch.tensor(division.unsure, device=device)},
            )
            frame, sample = frame + frames, sample + samples


def _moved(named: dict[str, Tensor], gains: Tensor) -> Tensor:
    first, second = (named[name] for name in TALKERS)
    return (gains[:, 0] * first).addcmul_(gains[:, 1], second)


def _turns(speaks: Tensor) -> Tensor:
    """Bridge the short pauses within ``(people, frames)``, then drop the short sounds."""
    gaps = run_lengths(~F.pad(speaks, (_LONGEST_GAP_FRAMES,) * 2))
    bridged = gaps[:, _LONGEST_GAP_FRAMES:-_LONGEST_GAP_FRAMES] < _LONGEST_GAP_FRAMES
    return run_lengths(bridged) >= _SHORTEST_TURN_FRAMES
