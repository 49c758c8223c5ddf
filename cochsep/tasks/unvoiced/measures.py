"""Score unvoiced estimates against the ideal mask of their sources."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis
from cochsep.corpora.mixing import Mixture
from cochsep.inference.separation import Separation
from cochsep.pitch.boersma import boersma_pitch
from cochsep.pitch.praat import reference_pitch
from cochsep.scoring.means import defined_count, defined_mean
from cochsep.scoring.metrics import (
    PitchCounts,
    UnitCounts,
    count_pitches,
    count_units,
    finite,
    snr_db,
)
from cochsep.tasks.unvoiced.settings import RANKING
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask, one_pitch_frames


class Truth(NamedTuple):
    """What a mixture's sources say."""

    pitch_hz: Tensor
    """Each source's, ``(2, frames)``."""
    mask: Tensor
    """The ideal mask, boolean ``(channels, frames)``."""


class MixtureScore(NamedTuple):
    """One mixture's counts and SNRs. The SNRs are NaN if its ideal mask is empty."""

    id: str
    units: UnitCounts
    pitch: PitchCounts | None
    input_snr_db: float
    output_snr_db: float


def find_truth(bank: GammatoneBank, sources: Tensor, *, praat: bool = True) -> Truth:
    """Label a mixture from its sources ``(2, samples)``, on the bank's device.

    Test scores take the pitch from Praat itself. Training uses our tracker of the same method.
    """
    sources = sources.to(bank.taps.device)
    pitch_hz = torch.stack([*map(reference_pitch, sources)]) if praat else boersma_pitch(sources)
    return Truth(pitch_hz, ideal_unvoiced_mask(bank.cochleagram(sources), pitch_hz))


class Measure(nn.Module):
    """Count units in the reference UV frames, and measure SNR over the whole signal."""

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = Resynthesis(bank)

    def ideal(self, mixture: Mixture, truth: Truth) -> Separation:
        """Give the ideal mask, and the mixture under it, which is the paper's reference."""
        mask = truth.mask.float()
        reference = self.resynthesis(mixture.waveform.to(mask.device), mask)
        return Separation({"unvoiced": reference}, {"unvoiced": mask}, pitch_hz=truth.pitch_hz)

    def forward(
        self, name: str, mixture: Mixture, truth: Truth, result: Separation
    ) -> MixtureScore:
        """Score one mixture. A soft mask counts as 1 above one half.

        Without audio, the mask is resynthesised. The pitch may be missing too.
        """
        device, frames = truth.mask.device, one_pitch_frames(truth.pitch_hz)
        mask, waveform = result.masks["unvoiced"].to(device), result.sources.get("unvoiced")
        masks = [truth.mask, frames.expand_as(mask), *([mask] if waveform is None else [])]
        signals = self.resynthesis(
            mixture.waveform.to(device), torch.stack([m.float() for m in masks])
        )
        estimate = signals[2] if waveform is None else waveform.to(device)
        pitch = None
        if result.pitch_hz.numel():
            pitch = count_pitches(result.pitch_hz.cpu(), truth.pitch_hz.cpu())
        units = UnitCounts(*(count.cpu() for count in count_units(mask > 0.5, truth.mask, frames)))
        before, after = snr_db(signals[0], torch.stack([signals[1], estimate])).tolist()
        return MixtureScore(name, units, pitch, before, after)


def _rates(units: UnitCounts, input_snr_db: float, output_snr_db: float) -> dict[str, float | None]:
    counts = {name: count.double() for name, count in units._asdict().items()}
    values: dict[str, Tensor | float] = {
        **{name: pool(counts) for name, pool in RANKING.pooled.items()},
        "input_snr_db": input_snr_db,
        "output_snr_db": output_snr_db,
        "snr_gain_db": output_snr_db - input_snr_db,
    }
    return {name: finite(value) for name, value in values.items()}


def channel_counts(scores: Sequence[MixtureScore]) -> UnitCounts:
    """Pool the mixtures, keeping the channels apart."""
    return UnitCounts(*torch.stack([torch.stack(score.units) for score in scores]).sum(0))


def as_row(score: MixtureScore) -> dict[str, Any]:
    """Give a mixture's row of the CSV: id, counts and scores."""
    units = score.units.pooled()
    row = {"id": score.id} | {name: int(count) for name, count in units._asdict().items()}
    return row | _rates(units, score.input_snr_db, score.output_snr_db) | _pitch_rates([score])


def _pitch_rates(scores: Sequence[MixtureScore]) -> dict[str, float | None]:
    names = ("pitch_count_accuracy", "commonest_pitch_count_accuracy", "gross_pitch_error")
    tracked = [score.pitch for score in scores if score.pitch is not None]
    if len(tracked) < len(scores):
        return dict.fromkeys(names)
    pitch = PitchCounts(*(torch.stack(parts).sum(0) for parts in zip(*tracked, strict=True)))
    values = (pitch.count_accuracy, pitch.commonest_count_accuracy, pitch.gross_error)
    return dict(zip(names, map(finite, values), strict=True))


def summarise(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    """Pool the counts and average the SNRs, for the estimate and for the all-zero mask."""
    units = channel_counts(scores).pooled()
    before = defined_mean(score.input_snr_db for score in scores)
    after = defined_mean(score.output_snr_db for score in scores)
    # Silence misses exactly the reference's energy, which is 0 dB by equation 7.
    silence_db = 0.0 if math.isfinite(after) else math.nan
    return {
        "mixtures": len(scores),
        **defined_count("snr", (score.output_snr_db for score in scores)),
        **_rates(units, before, after),
        **_pitch_rates(scores),
        "all_zero_mask": _rates(units.of_all_zero_mask(), before, silence_db),
    }
