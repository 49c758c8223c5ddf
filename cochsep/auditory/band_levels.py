"""The level of many signals in every band of a gammatone bank, by a recurrence.

It equals filtering, taking magnitudes, low-passing at 50 Hz and keeping one value a frame. No
filter's output is ever stored, which is what makes 128 signals in 64 bands affordable.

With the pole ``p = exp(-d + iw)``, four sections ``s = p s + input`` in a row give the impulse
response ``n^3 p^n`` as ``p (6 s4 - 6 s3 + s2)``. Within a block of samples, dividing sample ``n``
by ``p^n`` turns the sections into running sums.

On a GPU, ``band_levels_kernel`` does the same in Triton.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import kaiser_lowpass
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.gammatone import TAPS, decay_per_sample
from cochsep.runtime.compute import Compiled, Fused, large_empty, large_pad, no_autocast, product

REACH_HOPS = 10
"""The low-pass reaches this far to each side of a frame."""

BLOCK = 32
_MOMENTS = 5  # Within a block, the low-pass is a polynomial of degree 4 to a millionth.
_SUMMARIES = 8  # And this many numbers hold all that it needs of a hop.
_RUN_HOPS = 4  # Their summaries are low-passed together, while they are still in the cache.
_LANES = 512
_GROUP = 16  # A CPU takes so many bands through all lanes, while their table is in its first cache.
_LONGEST_HOPS = 200
_START_HOPS = 7  # Finding a stretch's first state takes about as long as running this many hops.
_TINY = 1e-20  # Added to the input, it keeps states from becoming subnormal, which is slow.

# torch would start its threads for this, after which no forked process could use several.
_CENTRED = np.arange(BLOCK) - (BLOCK - 1) / 2
_POLYNOMIALS = torch.from_numpy(np.linalg.qr(np.vander(_CENTRED, _MOMENTS, increasing=True)).Q)
_WEIGHTS = tuple(map(tuple, _POLYNOMIALS.tolist()))


def _weighted(values: Sequence[Tensor], weights: Sequence[Tensor], zero: Tensor) -> Tensor:
    """Sum products. Starting from a stored ``zero`` gives each of them its own addition."""
    total = zero.addcmul(values[0], weights[0])
    for value, weight in zip(values[1:], weights[1:], strict=True):
        total.addcmul_(value, weight)
    return total


def _block(samples: Tensor, valid: Tensor, table: Tensor, shares: Tensor, state: Tensor) -> Tensor:
    """Run one block of samples, ``(lanes, 32, 1)``, and give the new state.

    The state, ``(16, groups, lanes, bands)``, is the four sections' real parts, their imaginary
    parts, and the hop's summaries so far. ``table`` and ``shares`` are those of ``BandLevels``,
    after ``_grouped``.
    """
    real, imaginary = ([part.clone() for part in state[n : n + 4].unbind()] for n in (0, 4))
    *rows, (cos, sin, minus_sin, zero) = (row.unbind() for row in table.unbind())
    magnitudes = []
    for sample, keep, row in zip(samples.unbind(1), valid.unbind(1), rows, strict=True):
        parts = []
        for (s1, s2, s3, s4), into in ((real, row[0]), (imaginary, row[1])):
            s2.add_(s1.addcmul_(sample, into))
            parts.append(s4.add(s2, alpha=1 / 6))  # s4 is still without s3.
            s4.add_(s3.add_(s2))
        magnitudes.append(_weighted(parts, row[2:], zero).abs().mul_(keep))
    # The polynomials are even and odd in turn, so samples are weighted in mirrored pairs.
    moments = [zero.expand_as(real[0]).clone() for _ in range(_MOMENTS)]
    for n in reversed(range(BLOCK // 2)):
        mirrored = magnitudes[n] + magnitudes[-1 - n], magnitudes[n] - magnitudes[-1 - n]
        for degree, weight in enumerate(_WEIGHTS[n]):
            moments[degree].add_(mirrored[degree % 2], alpha=weight)
    summaries = [
        _weighted([before, *moments], weights.unbind(), zero)
        for before, weights in zip(state[8:].unbind(), shares.unbind(), strict=True)
    ]
    pairs = list(zip(real, imaginary, strict=True))
    turned = [_weighted(pair, by, zero) for by in ((cos, minus_sin), (sin, cos)) for pair in pairs]
    return torch.stack(turned + summaries)


# It pays to compile after the work of ten seconds of audio in 128 channels.
_compiled_block = Compiled(_block, worth=10 * SAMPLE_RATE * 128)


def _grouped(values: Tensor) -> Tensor:
    """Turn ``(..., bands)`` into ``(..., groups, 1, bands)``, with each group stored together."""
    groups = torch.unflatten(values, -1, (-1, 1, math.gcd(values.shape[-1], _GROUP)))
    return groups.movedim(-3, 0).contiguous().movedim(0, -3)


def _stretch_hops(rows: int, hops: int, lanes: int) -> int:
    """Choose how long the stretches are that run side by side, so that they fill the lanes."""

    def cost(length: int) -> int:
        return math.ceil(rows * math.ceil(hops / length) / lanes) * (length + _START_HOPS)

    return min(range(1, min(hops, _LONGEST_HOPS) + 1), key=cost)


def frame_lowpass(hop: int = HOP_SAMPLES, device: torch.device | None = None) -> Tensor:
    """Give the filter that SciPy's ``resample_poly`` takes to keep one sample in each ``hop``.

    It is cut into hops, ``(21, hop)``, of which the last is filled out with zeros.
    """
    taps = kaiser_lowpass(SAMPLE_RATE / hop / 2, 2 * REACH_HOPS * hop + 1, 5.0, device)
    return F.pad(taps, (0, hop - 1)).view(-1, hop)


def _decimation() -> tuple[Tensor, Tensor]:
    """Factor the low-pass in two: from blocks' moments to summaries, and from those to frames."""
    taps = frame_lowpass()
    phases = (taps.view(2 * REACH_HOPS + 1, -1, BLOCK).flip(0) @ _POLYNOMIALS.to(taps)).flatten(1)
    basis = torch.linalg.svd(phases).Vh[:_SUMMARIES].T
    late = [F.pad(phases @ basis, (0, 0, hop, _RUN_HOPS - 1 - hop)) for hop in range(_RUN_HOPS)]
    return basis.reshape(-1, _MOMENTS, _SUMMARIES).mT, torch.cat(late, 1)


class BandLevels(nn.Module):
    """Levels at 100 Hz in the gammatone bands around ``center_hz``, through the middle ear.

    Attributes:
        table: ``(33, 4, bands)``. For each sample of a block, the two parts of ``p^-n`` and the two
            factors that make the output from the sums. Last, the two parts of ``p^32``, which
            carries the sums to the next block, the second one negated, and zero.
        polynomials: Give a block's moments, ``(32, 5)``.
        shares: ``(5, 8, 6, bands)``. For each block of a hop and each summary, the share of its
            own earlier value, then that of each moment.
        start: Takes the 2048 samples before a stretch to its state, ``(8 * bands, 2048)``.
        phases: Takes the summaries of four hops to the 24 frames that they reach.
    """

    table: Tensor
    polynomials: Tensor
    shares: Tensor
    start: Tensor
    phases: Tensor

    def __init__(self, center_hz: Tensor) -> None:
        super().__init__()
        decay = decay_per_sample(center_hz)
        log_pole = torch.complex(-decay, 2 * math.pi / SAMPLE_RATE * center_hz)
        n = torch.arange(BLOCK, dtype=torch.float64)[:, None]
        into = torch.cat([-n * log_pole, BLOCK * log_pole[None]]).exp()
        out = torch.cat([2 * decay**4 * ((n + 1) * log_pole).exp(), -into[-1:].imag])

        age = torch.arange(TAPS - 1, -1, -1, dtype=torch.float64)
        paths = torch.stack([age**0, age + 1, (age + 2) / 2, (age + 3) / 3]).cumprod(0)
        start = paths[:, None] * ((age + 1) * log_pole[:, None]).exp()
        start = torch.cat([start.real, start.imag]).flatten(0, 1)

        shares, phases = _decimation()
        shares = F.pad(shares[..., None] * middle_ear_gain(center_hz), (0, 0, 1, 0), value=1.0)
        shares[0, :, 0] = 0
        buffers = {
            "table": torch.stack([into.real, into.imag, out.real, -out.imag], 1),
            "polynomials": _POLYNOMIALS.to(shares.device, copy=True),
            "shares": shares,
            "start": start.where(start.abs() > 1e-15, 0.0),
            "phases": phases,
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.contiguous(), persistent=False)

    def forward(self, signals: Tensor, lengths: Tensor) -> Tensor:
        """Map ``(rows, samples)`` to ``(rows, frames, bands)``; output stops at ``lengths``."""
        return fused_levels(signals, lengths, self)

    @staticmethod
    def expect(signals: Tensor) -> None:
        """Announce the next calls' signals, so that compiling starts at once if it will pay."""
        if signals.device.type == "cpu":
            _compiled_block.expect(signals)

    def in_torch(self, signals: Tensor, lengths: Tensor) -> Tensor:
        """Do the same without the GPU's kernel: cut the signals, and run the stretches together."""
        rows, hops = len(signals), frame_count(signals.shape[1]) - 1
        lanes = _LANES if signals.device.type == "cpu" else 16384
        length = _stretch_hops(rows, hops, lanes)
        size, count = length * HOP_SAMPLES, math.ceil(hops / length)
        blocks = large_pad(signals, TAPS, -signals.shape[1] % size).view(-1, BLOCK)
        compiled = _compiled_block.wanted(signals)
        # Each stretch's levels spill into those of the stretches around it.
        spans = count + 1 + math.ceil(2 * REACH_HOPS / length)
        levels = large_empty(signals, rows * spans, length, self.table.shape[-1]).zero_()
        with no_autocast(signals.device):
            for tile in torch.arange(rows * count, device=signals.device).split(lanes):
                row, place = tile // count, tile % count
                first = row * (len(blocks) // rows) + place * (size // BLOCK)
                ends = lengths[row] - place * size
                found = self._run(blocks, first, ends, length, lanes if compiled else None)
                for shift, piece in enumerate(found.split(length, 1)):
                    levels[:, : piece.shape[1]].index_add_(0, row * spans + place + shift, piece)
        return levels.view(rows, -1, levels.shape[-1]).narrow(1, REACH_HOPS, hops + 1)

    def _run(
        self, blocks: Tensor, first: Tensor, ends: Tensor, hops: int, lanes: int | None
    ) -> Tensor:
        """Take stretches through time, into ``(stretches, hops + 20, bands)``.

        Each has its past at block ``first``, and its output stops after ``ends`` samples. Given a
        number of ``lanes``, the compiled step runs, and always on that many.
        """
        table = _grouped(self.table.to(blocks.dtype))
        of_blocks = [_grouped(shares) for shares in self.shares.to(blocks.dtype)]
        start, phases = self.start.to(blocks.dtype), self.phases.to(blocks.dtype)
        device, past, count = blocks.device, TAPS // BLOCK, len(first)
        # One lane more keeps the state's parts from lying a power of two apart, and clashing.
        step, spare = (_compiled_block, lanes + 1 - count) if lanes else (_block, 0)
        before = F.embedding(first[:, None] + torch.arange(past, device=device), blocks)
        sections = product(before.flatten(1), start.T).view(count, 8, -1, table.shape[-1])
        state = F.pad(sections.movedim(0, 2), (0, 0, 0, spare, 0, 0, 0, _SUMMARIES)).contiguous()
        first, ends = F.pad(first, (0, spare)) + past, F.pad(ends, (0, spare))
        offsets = torch.arange(BLOCK, dtype=blocks.dtype, device=device)[:, None]
        levels = state.new_zeros(hops + 2 * REACH_HOPS, *state.shape[1:])
        summaries = state.new_empty(_RUN_HOPS, _SUMMARIES, *levels.shape[1:])
        for done in range(0, hops, _RUN_HOPS):
            run, per_hop = min(_RUN_HOPS, hops - done), len(of_blocks)
            index = torch.arange(done * per_hop, (done + run) * per_hop, device=device)[:, None]
            samples = F.embedding(first + index, blocks).add_(_TINY)[..., None]
            left = (ends - BLOCK * index).to(blocks.dtype)[..., None, None]
            valid = (left - offsets).clamp_(0, 1)
            for n, (block, keep) in enumerate(zip(samples.unbind(), valid.unbind(), strict=True)):
                state = step(block, keep, table, of_blocks[n % per_hop], state)
                if (n + 1) % per_hop == 0:
                    summaries[n // per_hop] = state[8:]
            reached = levels[done : done + run + 2 * REACH_HOPS].flatten(1)
            weights = phases[: run + 2 * REACH_HOPS, : run * _SUMMARIES]
            reached.addmm_(weights, summaries[:run].view(run * _SUMMARIES, -1))
        return levels[:, :, :count].movedim(2, 0).flatten(2)


fused_levels: Fused[Tensor] = Fused(
    lambda signals, lengths, bank: bank.in_torch(signals, lengths),
    "cochsep.auditory.band_levels_kernel.band_levels",
    batched=2,
)
