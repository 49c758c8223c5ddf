"""Score detected stops, their masks and the recovered speech."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis, ideal_binary_mask
from cochsep.corpora.mixing import Mixture
from cochsep.formats.labels import Phone
from cochsep.inference.separation import Separation
from cochsep.scoring.means import defined_count, defined_mean
from cochsep.scoring.metrics import MATCH_S, finite, match_times, si_snr_db, stoi
from cochsep.tasks.stops.target import near_times, release_frames

LOCAL_SNR_BINS = ("below 0", "0 to 5", "5 to 10", "10 to 15", "15 to 20", "20 to 25", "above 25")
_CLOSURE_S = 0.03
_SHIFT_S = 0.1  # Labels moved this far show how many stops a detector would hit by chance.
_METRONOME_S = 2 * MATCH_S


class Truth(NamedTuple):
    """The reference for one mixture, from its sources and labels."""

    mixture: Mixture
    stops: Sequence[Phone]
    mask: Tensor
    """The whole utterance's ideal mask, ``(channels, frames)``."""
    qualities: dict[str, float]
    """The quality scores of the unprocessed mixture."""


class StopScore(NamedTuple):
    """The scores of one labelled stop."""

    local_snr_db: float
    missed: bool
    lost_energy: float
    ideal_energy: float
    """The energy of the ideal mask's resynthesis within the release; 0 if noise masks all of it."""


class MixtureScore(NamedTuple):
    """One mixture's counts and energies, to be pooled, and its qualities, to be averaged."""

    id: str
    snr_db: float
    totals: dict[str, float]
    qualities: dict[str, float]
    stops: list[StopScore]


def ideal_result(truth: Truth) -> Separation:
    """Give the ideal result: the clean speech, its labelled releases, and their masks and times."""
    speech, releases = truth.mixture.sources[0], release_frames(truth.stops, truth.mask.shape[1])
    released = torch.zeros_like(speech)
    for start_s, end_s, _ in truth.stops:
        released[_samples(start_s, end_s)] = speech[_samples(start_s, end_s)]
    starts_s = torch.tensor([stop.start_s for stop in truth.stops], dtype=torch.float64)
    return Separation(
        {"speech": speech, "stops": released},
        {"speech": truth.mask, "stops": truth.mask * releases},
        event_times_s={"stop": starts_s},
    )


def _samples(start_s: float, end_s: float) -> slice:
    return slice(max(0, round(start_s * SAMPLE_RATE)), round(end_s * SAMPLE_RATE))


def _energy(signal: Tensor, start_s: float = 0.0, end_s: float = 1e9) -> float:
    return float(signal[_samples(start_s, end_s)].double().square().sum())


def _qualities(speech: Tensor, signal: Tensor | None, suffix: str) -> dict[str, float]:
    values = (
        (math.nan,) * 2
        if signal is None
        else (float(si_snr_db(speech, signal.cpu())), stoi(speech, signal.cpu()))
    )
    return dict(zip((f"si_snr{suffix}_db", f"stoi{suffix}"), values, strict=True))


def _stop_scores(truth: Truth, found: set[int], lost: Tensor, ideal: Tensor) -> list[StopScore]:
    scores = []
    for index, (start_s, end_s, _) in enumerate(truth.stops):
        speech, noise = (
            _energy(s, start_s - _CLOSURE_S, end_s) + 1e-30 for s in truth.mixture.sources
        )
        whole = _energy(ideal, start_s, end_s)
        # Neighbouring channels can cancel, so a part may have more energy than the whole.
        missing = min(_energy(lost, start_s, end_s), whole)
        scores.append(
            StopScore(10 * math.log10(speech / noise), index not in found, missing, whole)
        )
    return scores


def _energy_totals(stops: Sequence[StopScore]) -> dict[str, float]:
    """Give the sums behind P_EL, pooled over the stops' energy and averaged over the stops."""
    audible = [stop for stop in stops if stop.ideal_energy > 0]
    return {
        "ideal_energy": sum((stop.ideal_energy for stop in audible), 0.0),
        "lost_energy": sum((stop.lost_energy for stop in audible), 0.0),
        "audible_stops": len(audible),
        "lost_shares": sum((stop.lost_energy / stop.ideal_energy for stop in audible), 0.0),
    }


def _energy_lost(total: Mapping[str, float]) -> dict[str, float | None]:
    return {
        "p_el": _share(total["lost_energy"], total["ideal_energy"]),
        "p_el_per_stop": _share(total["lost_shares"], total["audible_stops"]),
    }


def from_interference(
    mixture: Mixture, starts_s: Sequence[float], times_s: Sequence[float]
) -> list[bool]:
    """Mark the times that match no stop, and at which the noise is stronger than the speech."""

    def noise_leads(time_s: float) -> bool:
        speech, noise = (_energy(one, time_s - 0.005, time_s + 0.005) for one in mixture.sources)
        return noise > speech

    return [all(abs(t - s) > MATCH_S for s in starts_s) and noise_leads(t) for t in times_s]


def _detection_totals(
    mixture: Mixture, starts_s: list[float], result: Separation
) -> tuple[dict[str, float], set[int]]:
    duration_s = len(mixture.waveform) / SAMPLE_RATE
    ticks = [_METRONOME_S * tick for tick in range(int(duration_s / _METRONOME_S + 0.5) + 1)]
    found_s, candidates = result.stop_times_s.tolist(), result.event_times_s.get("candidate")
    pairs, ticked = match_times(starts_s, found_s), match_times(starts_s, ticks)
    by_chance = match_times([start_s + _SHIFT_S for start_s in starts_s], found_s)

    totals = {
        "minutes": duration_s / 60,
        "stops": len(starts_s),
        "missed": len(starts_s) - len(pairs),
        "false_stops": len(found_s) - len(pairs),
        "interference_candidates": math.nan
        if candidates is None
        else sum(from_interference(mixture, starts_s, candidates.tolist())),
        "interference_stops": sum(from_interference(mixture, starts_s, found_s)),
        "shifted_missed": len(starts_s) - len(by_chance),
        "metronome_missed": len(starts_s) - len(ticked),
        "metronome_false_stops": len(ticks) - len(ticked),
    }
    return totals, {stop for stop, _ in pairs}


class Measure(nn.Module):
    """Score on one filterbank, which must be the one that the masks refer to."""

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = Resynthesis(bank)

    def truth(self, mixture: Mixture, stops: Sequence[Phone]) -> Truth:
        """Label a mixture whose sources are speech and noise."""
        mask = ideal_binary_mask(*self.bank.cochleagram(mixture.sources.to(self.bank.taps.device)))
        return Truth(
            mixture,
            stops,
            mask.float().cpu(),
            _qualities(mixture.sources[0], mixture.waveform, "_mixture"),
        )

    def forward(self, name: str, truth: Truth, result: Separation) -> MixtureScore:
        """Score one mixture. The burst mask counts only near the detected stops.

        The ``speech`` audio, the ``voiced`` mask and the ``candidate`` times may be missing.
        """
        (mixture, stops, whole, _), device = truth, self.bank.taps.device
        totals, found = _detection_totals(mixture, [stop.start_s for stop in stops], result)
        frames, times_s = whole.shape[1], result.stop_times_s.cpu().double()
        releases = release_frames(stops, frames)
        estimate = result.masks["stops"].cpu() * near_times(times_s, frames)
        masks = {
            "ideal": whole * releases,
            "lost": (whole - estimate).relu() * releases,
            "estimate_energy": estimate,
            "residue_energy": (estimate - whole).relu(),
            "outside_energy": estimate * ~releases,
            **{name: mask.cpu().float() for name, mask in result.masks.items() if name == "voiced"},
        }
        stacked = torch.stack(list(masks.values())).to(device)
        signals = dict(
            zip(masks, self.resynthesis(mixture.waveform.to(device), stacked).cpu(), strict=True)
        )
        each = _stop_scores(truth, found, signals.pop("lost"), signals.pop("ideal"))
        speech = mixture.sources[0]
        qualities = _qualities(speech, result.sources.get("speech"), "") | _qualities(
            speech, signals.pop("voiced", None), "_voiced"
        )
        return MixtureScore(
            id=name,
            snr_db=mixture.snr_db,
            totals=totals | _energy_totals(each) | {k: _energy(s) for k, s in signals.items()},
            qualities=qualities | truth.qualities,
            stops=each,
        )


def _share(part: float, whole: float, scale: float = 100.0) -> float | None:
    return finite(scale * part / whole) if whole else None


def _rates(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    total = Counter[str]()
    for score in scores:
        total.update(score.totals)
    means = {key: defined_mean(s.qualities[key] for s in scores) for key in scores[0].qualities}
    return {
        "e_m": _share(total["missed"], total["stops"]),
        "e_f": _share(total["interference_stops"], total["interference_candidates"]),
        "false_stops_per_minute": _share(total["false_stops"], total["minutes"], 1),
        **_energy_lost(total),
        "p_masked": _share(total["stops"] - total["audible_stops"], total["stops"]),
        "p_nr": _share(total["residue_energy"], total["estimate_energy"]),
        "p_outside": _share(total["outside_energy"], total["estimate_energy"]),
        **{key: finite(mean) for key, mean in means.items()},
        "si_snr_gain_db": finite(means["si_snr_db"] - means["si_snr_mixture_db"]),
        "shifted_e_m": _share(total["shifted_missed"], total["stops"]),
        "metronome_e_m": _share(total["metronome_missed"], total["stops"]),
        "metronome_false_stops_per_minute": _share(
            total["metronome_false_stops"], total["minutes"], 1
        ),
    }


def _group(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    # Whether STOI is defined depends on the clean speech alone.
    with_stoi = defined_count("stoi", (score.qualities["stoi_mixture"] for score in scores))
    return {"mixtures": len(scores), **with_stoi, **_rates(scores)}


def as_row(score: MixtureScore) -> dict[str, Any]:
    """Give a mixture's row of the CSV: id, counts and scores."""
    totals = {
        key: finite(value) if isinstance(value, float) else value
        for key, value in score.totals.items()
    }
    return {"id": score.id, "snr_db": score.snr_db} | totals | _rates([score])


def summarise(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    """Pool the mixtures of each SNR, to the nearest dB, and the stops of each local SNR."""
    by_snr = []
    for snr_db in sorted({round(score.snr_db) for score in scores}, reverse=True):
        group = [score for score in scores if round(score.snr_db) == snr_db]
        stops = sum(len(score.stops) for score in group)
        by_snr.append({"snr_db": snr_db, "stops": stops} | _group(group))
    bins: list[list[StopScore]] = [[] for _ in LOCAL_SNR_BINS]
    for stop in (stop for score in scores for stop in score.stops):
        bins[min(len(bins) - 1, max(0, math.floor(stop.local_snr_db / 5) + 1))].append(stop)
    by_local_snr = [
        {
            "local_snr_db": label,
            "stops": len(stops),
            "e_m": _share(sum(stop.missed for stop in stops), len(stops)),
            **_energy_lost(_energy_totals(stops)),
        }
        for label, stops in zip(LOCAL_SNR_BINS, bins, strict=True)
    ]
    return _group(scores) | {"by_snr": by_snr, "by_local_snr": by_local_snr}
