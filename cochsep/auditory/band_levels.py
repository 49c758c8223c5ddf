"""The level of many signals in every band of a gammatone bank, by a recurrence.

It equals filtering, taking magnitudes, low-passing at 50 Hz and keeping one value a frame. No
filter's output is ever stored, which is what makes 128 signals in 64 bands affordable.

With the pole ``p = exp(-d + iw)``, four sections ``s = p s + input`` in a row give the impulse
response ``n^3 p^n`` as ``p (6 s4 - 6 s3 + s2)``. Within a block of samples, dividing sample ``n``
by ``p^n`` turns the sections into running sums.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import kaiser_lowpass
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.gammatone import TAPS, decay_per_sample
from cochsep.compute import Compiled, no_autocast

REACH_HOPS = 10
LOWPASS = (FRAME_RATE / 2, 2 * REACH_HOPS * HOP_SAMPLES + 1, 5.0)
"""The cutoff, taps and Kaiser shape that SciPy's ``resample_poly`` takes for 100 Hz."""

_BLOCK = 32
_MOMENTS = 5  # Within a block, the low-pass is a polynomial of degree 4 to a millionth.
_LONGEST_HOPS = 200
_START_HOPS = 7  # Finding a stretch's first state takes about as long as running this many hops.
_TINY = 1e-20  # Added to the input, it keeps states from becoming subnormal, which is slow.


def _block(
    samples: Tensor, valid: Tensor, table: Tensor, turn: Tensor, state: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Run one block, ``(32, lanes)``; give the new state and the moments of the magnitudes.

    The state is the four sections' real parts, then their imaginary parts. Each of them, and each
    moment, is ``(bands, lanes)``. ``BandLevels`` describes ``table`` and ``turn``.
    """
    cos, sin = turn.unbind()
    pairs = list(zip(state[:4], state[4:], strict=True))
    real, imaginary = [a * cos - b * sin for a, b in pairs], [a * sin + b * cos for a, b in pairs]
    rows, magnitudes = [row.unbind() for row in table.unbind()], []
    for sample, keep, row in zip(samples.unbind(), valid.unbind(), rows, strict=True):
        parts = []
        for (s1, s2, s3, s4), into, out in ((real, row[0], row[2]), (imaginary, row[1], row[3])):
            s2.add_(s1.add_(sample * into))
            parts.append((s2 * (1 / 6)).add_(s4).mul_(out))  # s4 is still without s3.
            s4.add_(s3.add_(s2))
        magnitudes.append(parts[0].add_(parts[1]).abs().mul_(keep))
    # The polynomials are even and odd in turn, so samples are weighted in mirrored pairs.
    moments: list[Tensor] = []
    for n in reversed(range(_BLOCK // 2)):
        mirrored = magnitudes[n] + magnitudes[-1 - n], magnitudes[n] - magnitudes[-1 - n]
        terms = [mirrored[degree % 2] * weight for degree, weight in enumerate(rows[n][4:])]
        moments = [a.add_(b) for a, b in zip(moments, terms, strict=True)] if moments else terms
    return real + imaginary, moments


# It pays to compile after the work of ten seconds of audio in 128 channels.
_compiled_block = Compiled(_block, worth=10 * SAMPLE_RATE * 128)


def _stretch_hops(rows: int, hops: int, lanes: int) -> int:
    """Choose how long the stretches are that run side by side, so that they fill the lanes."""

    def cost(length: int) -> int:
        return math.ceil(rows * math.ceil(hops / length) / lanes) * (length + _START_HOPS)

    return min(range(1, min(hops, _LONGEST_HOPS) + 1), key=cost)


class BandLevels(nn.Module):
    """Levels at 100 Hz in the gammatone bands around ``center_hz``, through the middle ear.

    Attributes:
        table: ``(32, 9, bands, 1)``. For each sample of a block: the two parts of ``p^-n``, the two
            factors that make the output from the sums, and the weight in each moment.
        turn: The two parts of ``p^32``, which carries the sums to the next block.
        start: Takes the 2048 samples before a stretch to its state, ``(8 * bands, 2048)``.
        phases: Takes a hop's moments to the 21 frames that they reach.
    """

    table: Tensor
    turn: Tensor
    start: Tensor
    phases: Tensor

    def __init__(self, center_hz: Tensor) -> None:
        super().__init__()
        decay = decay_per_sample(center_hz)
        log_pole = torch.complex(-decay, 2 * math.pi / SAMPLE_RATE * center_hz)
        n = torch.arange(_BLOCK, dtype=torch.float64)[:, None]
        into, out = (-n * log_pole).exp(), 2 * decay**4 * ((n + 1) * log_pole).exp()
        polynomials = torch.linalg.qr((n - n.mean()) ** torch.arange(_MOMENTS)).Q
        weights = polynomials[..., None] * middle_ear_gain(center_hz)
        factors = torch.stack([into.real, into.imag, out.real, -out.imag], 1)

        age = torch.arange(TAPS - 1, -1, -1, dtype=torch.float64)
        paths = torch.stack([age**0, age + 1, (age + 2) / 2, (age + 3) / 3]).cumprod(0)
        start = paths[:, None] * ((age + 1 - _BLOCK) * log_pole[:, None]).exp()
        start = torch.cat([start.real, start.imag]).flatten(0, 1)

        taps = F.pad(kaiser_lowpass(*LOWPASS), (0, HOP_SAMPLES - 1))
        phases = taps.view(2 * REACH_HOPS + 1, -1, _BLOCK).flip(0) @ polynomials
        buffers = {
            "table": torch.cat([factors, weights], 1)[..., None],
            "turn": torch.view_as_real((_BLOCK * log_pole).exp()).T[..., None].contiguous(),
            "start": start.where(start.abs() > 1e-15, 0.0),
            "phases": phases.flatten(1),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, signals: Tensor, valid: Tensor) -> Tensor:
        """Map ``(rows, samples)`` to ``(frames, bands, rows)``; count only the ``valid`` output."""
        rows, hops = len(signals), frame_count(signals.shape[1]) - 1
        lanes = 512 if signals.device.type == "cpu" else 16384
        length = _stretch_hops(rows, hops, lanes)
        size = length * HOP_SAMPLES
        missing = -signals.shape[1] % size
        stretches = F.pad(signals, (TAPS, missing)).unfold(1, TAPS + size, size)
        count = stretches.shape[1]
        kept = F.pad(valid, (0, missing)).view(rows * count, size)
        compiled = _compiled_block.wanted(signals)
        with no_autocast(signals.device):
            tiles = [
                self._run(part, keep, lanes if compiled else None)
                for part, keep in zip(
                    stretches.flatten(0, 1).split(lanes), kept.split(lanes), strict=True
                )
            ]
        # Each stretch's levels spill into those of the stretches around it.
        pieces = torch.cat(tiles, 2).unflatten(2, (rows, count)).movedim(3, 0).split(length, 1)
        levels = signals.new_zeros(count + len(pieces), *pieces[0].shape[1:])
        for shift, piece in enumerate(pieces):
            levels[shift : shift + count, : piece.shape[1]] += piece
        return levels.flatten(0, 1).narrow(0, REACH_HOPS, hops + 1)

    def _run(self, stretches: Tensor, valid: Tensor, lanes: int | None) -> Tensor:
        """Give ``(hops + 20, bands, stretches)``. Compiled code always gets the same ``lanes``."""
        table, turn, start, phases = (part.to(stretches.dtype) for part in self.buffers())
        count, block = len(stretches), _compiled_block if lanes else _block

        def spread(values: Tensor) -> Tensor:
            return F.pad(values, (0, (lanes or count) - count)).contiguous()

        starts = spread(start @ stretches[:, :TAPS].T).unflatten(0, (8, -1))
        state = [part.clone() for part in starts]
        samples = spread(stretches[:, TAPS:].T).add(_TINY).split(_BLOCK)
        keeps = spread(valid.T).to(stretches.dtype).split(_BLOCK)
        levels = starts.new_zeros(valid.shape[1] // HOP_SAMPLES + 2 * REACH_HOPS, *state[0].shape)
        blocks = zip(samples, keeps, strict=True)
        for hop in range(len(levels) - 2 * REACH_HOPS):
            moments = []
            for _ in range(HOP_SAMPLES // _BLOCK):
                state, more = block(*next(blocks), table, turn, state)
                moments += more
            reached = levels.narrow(0, hop, len(phases)).flatten(1)
            reached.addmm_(phases, torch.stack(moments).flatten(1))
        return levels[..., :count]
