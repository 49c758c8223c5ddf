"""Score two tracks against two talkers, in whichever order fits better.

If a model finds a third person, the speech on that person's track counts as lost.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis, ideal_binary_mask
from cochsep.corpora.mixing import Mixture
from cochsep.inference.separation import Separation
from cochsep.scoring.means import defined_count, defined_mean
from cochsep.scoring.metrics import best_order, finite, si_snr_db, stoi
from cochsep.tasks.talkers.chunk_alignment import TALKERS

PAIRS = ("same sex", "different sex", "unknown")
_REFERENCES = ("voiced_only", "ideal_binary_mask", "mixture")


def both(group: Mapping[str, Tensor]) -> Tensor:
    """Stack the two talkers' tracks, or their masks."""
    return torch.stack([group[name] for name in TALKERS])


def matched_sources(mixture: Mixture, result: Separation) -> dict[str, Tensor]:
    """Name the mixture's sources after the tracks that fit them better."""
    return dict(zip(TALKERS, best_order(both(result.sources).cpu(), mixture.sources), strict=True))


class MixtureScore(NamedTuple):
    """Both talkers' mean SI-SNR and STOI, for the estimate and for each of ``_REFERENCES``.

    All are NaN if a source is silent, and STOI is if one has too little speech.
    """

    id: str
    pair: str
    si_snr_db: dict[str, float]
    stoi: dict[str, float]


class Measure(nn.Module):
    """Score mixtures. ``bank`` must be the filterbank of the model's masks."""

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = Resynthesis(bank)

    def ideal(self, mixture: Mixture, result: Separation) -> Separation:
        """Give the talkers and their ideal binary masks, in the result's order."""
        sources = matched_sources(mixture, result)
        energy = self.bank.cochleagram(both(sources).to(self.bank.taps.device))
        masks = ideal_binary_mask(energy, energy.flip(0))
        return Separation(sources, dict(zip(TALKERS, masks, strict=True)))

    def forward(self, name: str, pair: str, mixture: Mixture, result: Separation) -> MixtureScore:
        """Score one mixture. ``voiced_only`` keeps a talker's mask where that talker is pitched."""
        (waveform, sources), device = mixture, self.bank.taps.device
        if not (sources.std(1) > 0).all():
            undefined = dict.fromkeys(("estimate", *_REFERENCES), math.nan)
            return MixtureScore(name, pair, undefined, undefined)
        energy = self.bank.cochleagram(sources.to(device))
        masks = {"ideal_binary_mask": ideal_binary_mask(energy, energy.flip(0)).float()}
        if result.masks and result.pitch_hz.numel():
            pitched = result.pitch_hz[: len(TALKERS), None] > 0
            masks["voiced_only"] = (both(result.masks) * pitched).to(device)
        made = self.resynthesis(waveform.to(device), torch.stack(list(masks.values()))).cpu()
        systems = dict(zip(masks, made, strict=True))
        systems |= {"estimate": both(result.sources).cpu(), "mixture": waveform.expand(2, -1)}
        ordered = {system: best_order(sources, tracks) for system, tracks in systems.items()}
        return MixtureScore(
            name,
            pair,
            {key: float(si_snr_db(sources, tracks).mean()) for key, tracks in ordered.items()},
            {key: fmean(map(stoi, sources, tracks)) for key, tracks in ordered.items()},
        )


def _rates(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    def of(system: str) -> dict[str, float | None]:
        if not all(system in score.si_snr_db for score in scores):
            return dict.fromkeys(("si_snri_db", "si_snr_db", "stoi"))
        after, before = (
            defined_mean(s.si_snr_db[key] for s in scores) for key in (system, "mixture")
        )
        return {
            "si_snri_db": finite(after - before),
            "si_snr_db": finite(after),
            "stoi": finite(defined_mean(score.stoi[system] for score in scores)),
        }

    return {**of("estimate"), **{system: of(system) for system in _REFERENCES}}


def _group(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    return {
        "mixtures": len(scores),
        **defined_count("si_snr", (score.si_snr_db["estimate"] for score in scores)),
        **defined_count("stoi", (score.stoi["estimate"] for score in scores)),
        **_rates(scores),
    }


def as_row(score: MixtureScore) -> dict[str, Any]:
    """Give a mixture's row of the CSV."""
    rates = _rates([score])
    others = {f"{name}_{key}": v for name in _REFERENCES for key, v in rates.pop(name).items()}
    return {"id": score.id, "pair": score.pair} | rates | others


def summarise(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    """Average over all mixtures, and over those of each kind of pair."""
    groups = {pair: [score for score in scores if score.pair == pair] for pair in PAIRS}
    by_pair = [{"pair": pair} | _group(group) for pair, group in groups.items() if group]
    return _group(scores) | {"by_pair": by_pair}
