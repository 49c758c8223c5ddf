"""The sums of ``Periphery.powers`` on a GPU, which read the filters' output once."""

import triton
import triton.language as tl
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.periphery import CHANNELS_PER_BAND, ENVELOPE_HOP_SAMPLES


@triton.jit(do_not_specialize=["bands", "hops", "block_stride", "channel_stride"])
def _kernel(
    blocks: tl.tensor,
    valid: tl.tensor,
    energy: tl.tensor,
    envelopes: tl.tensor,
    bands: tl.tensor,
    hops: tl.tensor,
    block_stride: tl.tensor,
    channel_stride: tl.tensor,
    channels: tl.constexpr,
    steps: tl.constexpr,
    step_samples: tl.constexpr,
    stride: tl.constexpr,
) -> None:
    """Sum one hop of one band's ``channels``. A hop has up to 32 ``steps`` of the envelope."""
    hop, band_number = tl.program_id(0) % hops, (tl.program_id(0) // hops).to(tl.int64)
    block, band = band_number // bands, band_number % bands
    channel, step = tl.arange(0, channels), tl.arange(0, 32)
    time = (hop * steps + step[:, None]) * step_samples + tl.arange(0, step_samples)[None, :]
    real = step[:, None] < steps
    kept = tl.load(valid + block * hops * steps * step_samples + time, real, 0.0)
    rows = blocks + block * block_stride + (band * channels + channel) * channel_stride
    output = tl.load(rows[:, None, None] + time[None], real[None], 0.0) * kept[None]
    power = tl.sum(output * output, 2) * stride
    tl.store(energy + (band_number * channels + channel) * hops + hop, tl.sum(power, 1))
    tl.store(envelopes + (band_number * hops + hop) * steps + step, tl.sum(power, 0), step < steps)


def power_sums(blocks: Tensor, valid: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """See ``periphery._power_sums``. Only the samples of each block need be next to each other."""
    count, channels, samples = blocks.shape
    bands, hops = channels // CHANNELS_PER_BAND, samples * stride // HOP_SAMPLES
    steps = HOP_SAMPLES // ENVELOPE_HOP_SAMPLES
    blocks = blocks if blocks.stride(2) == 1 else blocks.contiguous()
    energy = blocks.new_empty(count, channels, hops)
    envelopes = blocks.new_empty(count, bands, hops * steps)
    _kernel[(count * bands * hops,)](
        *(blocks, valid.contiguous(), energy, envelopes, bands, hops, *blocks.stride()[:2]),
        *(CHANNELS_PER_BAND, steps, ENVELOPE_HOP_SAMPLES // stride, stride),
        num_warps=1,
    )
    return energy, envelopes
