"""Score detected stops, their masks and the recovered speech."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis, ideal_binary_mask
from cochsep.data.labels import Phone
from cochsep.data.mixing import Mixture
from cochsep.scoring.metrics import MATCH_S, finite, match_times, si_snr_db
from cochsep.tasks.stops.target import near_times, release_frames

LOCAL_SNR_BINS = ("below 0", "0 to 5", "5 to 10", "10 to 15", "15 to 20", "20 to 25", "above 25")
_CLOSURE_S = 0.03
_METRONOME_S = 2 * MATCH_S


class Guess(NamedTuple):
    """A system's output for one mixture. The last three may be missing."""

    stop_times_s: Sequence[float]
    stops_mask: Tensor
    speech: Tensor | None
    voiced_mask: Tensor | None
    candidate_times_s: Sequence[float] | None


class StopScore(NamedTuple):
    """How one labelled stop fared."""

    local_snr_db: float
    missed: bool
    lost_energy: float
    ideal_energy: float


class MixtureScore(NamedTuple):
    """One mixture's counts and energies, to be pooled, and its qualities, to be averaged."""

    id: str
    snr_db: float
    totals: dict[str, float]
    qualities: dict[str, float]
    stops: list[StopScore]


def _energy(signal: Tensor, start_s: float = 0.0, end_s: float = 1e9) -> float:
    return float(
        signal[max(0, round(start_s * SAMPLE_RATE)) : round(end_s * SAMPLE_RATE)]
        .double()
        .square()
        .sum()
    )


def _stoi(speech: Tensor, estimate: Tensor) -> float:
    from pystoi import stoi  # Imports SciPy, which separation does not need.

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return float(stoi(speech.double().numpy(), estimate.double().numpy(), SAMPLE_RATE))
        except (RuntimeWarning, ValueError):  # Under 0.4 s of speech has no STOI.
            return math.nan


def _detection_totals(
    mixture: Mixture, starts_s: list[float], guess: Guess
) -> tuple[dict[str, float], set[int]]:
    duration_s = len(mixture.waveform) / SAMPLE_RATE
    ticks = [_METRONOME_S * tick for tick in range(int(duration_s / _METRONOME_S + 0.5) + 1)]
    pairs, ticked = match_times(starts_s, guess.stop_times_s), match_times(starts_s, ticks)

    def from_interference(times_s: Sequence[float]) -> int:
        clear = [t for t in times_s if all(abs(t - start_s) > MATCH_S for start_s in starts_s)]
        energies = (
            [_energy(source, t - 0.005, t + 0.005) for source in mixture.sources] for t in clear
        )
        return sum(noise > speech for speech, noise in energies)

    candidates = guess.candidate_times_s
    totals = {
        "minutes": duration_s / 60,
        "stops": len(starts_s),
        "missed": len(starts_s) - len(pairs),
        "false_stops": len(guess.stop_times_s) - len(pairs),
        "interference_candidates": math.nan
        if candidates is None
        else from_interference(candidates),
        "interference_stops": from_interference(guess.stop_times_s),
        "metronome_missed": len(starts_s) - len(ticked),
        "metronome_false_stops": len(ticks) - len(ticked),
    }
    return totals, {stop for stop, _ in pairs}


class Scorer(nn.Module):
    """Score on one filterbank, which must be the one that the masks refer to."""

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = Resynthesis(bank)

    def forward(
        self, name: str, mixture: Mixture, stops: Sequence[Phone], guess: Guess
    ) -> MixtureScore:
        """Score one mixture, whose sources are speech and noise."""
        device, (speech, noise) = self.bank.taps.device, mixture.sources
        totals, found = _detection_totals(mixture, [stop.start_s for stop in stops], guess)

        whole = ideal_binary_mask(*self.bank.cochleagram(mixture.sources.to(device))).float().cpu()
        frames, times_s = whole.shape[1], torch.tensor(guess.stop_times_s, dtype=torch.float64)
        ideal, window = (
            whole * release_frames(stops, frames),
            near_times(times_s, frames).expand_as(whole),
        )
        estimate = guess.stops_mask.cpu() * window
        touched = release_frames(
            [s._replace(start_s=s.start_s - 0.02, end_s=s.end_s + 0.02) for s in stops], frames
        )
        masks = {
            "ideal_energy": ideal,
            "lost_energy": (ideal - estimate).relu(),
            "estimate_energy": estimate,
            "residue_energy": (estimate - whole).relu(),
            "outside_energy": estimate * ~touched,
            **({} if guess.voiced_mask is None else {"voiced": guess.voiced_mask.cpu().float()}),
        }
        stacked = torch.stack(list(masks.values())).to(device)
        signals = dict(
            zip(masks, self.resynthesis(mixture.waveform.to(device), stacked).cpu(), strict=True)
        )
        heard = {
            "": guess.speech,
            "_voiced": signals.pop("voiced", None),
            "_mixture": mixture.waveform,
        }
        totals |= {key: _energy(signal) for key, signal in signals.items()}

        qualities = {}
        for suffix, signal in heard.items():
            qualities[f"si_snr{suffix}_db"] = (
                math.nan if signal is None else float(si_snr_db(speech, signal.cpu()))
            )
            qualities[f"stoi{suffix}"] = math.nan if signal is None else _stoi(speech, signal.cpu())
        scores = []
        for index, (start_s, end_s, _) in enumerate(stops):
            levels = [
                _energy(source, start_s - _CLOSURE_S, end_s) + 1e-30 for source in (speech, noise)
            ]
            energies = (
                _energy(signals[key], start_s, end_s) for key in ("lost_energy", "ideal_energy")
            )
            scores.append(
                StopScore(10 * math.log10(levels[0] / levels[1]), index not in found, *energies)
            )
        snr_db = float(10 * torch.log10(speech.double().var() / noise.double().var()))
        return MixtureScore(name, round(min(snr_db, 100.0), 1) + 0.0, totals, qualities, scores)


def _share(part: float, whole: float, scale: float = 100.0) -> float | None:
    return finite(scale * part / whole) if whole else None


def _rates(scores: Sequence[MixtureScore]) -> dict[str, Any]:
    total = Counter[str]()
    for score in scores:
        total.update(score.totals)
    means = {
        key: fmean(
            [s.qualities[key] for s in scores if math.isfinite(s.qualities[key])] or [math.nan]
        )
        for key in scores[0].qualities
    }
    return {
        "e_m": _share(total["missed"], total["stops"]),
        "e_f": _share(total["interference_stops"], total["interference_candidates"]),
        "false_stops_per_minute": _share(total["false_stops"], total["minutes"], 1),
        "p_el": _share(total["lost_energy"], total["ideal_energy"]),
        "p_nr": _share(total["residue_energy"], total["estimate_energy"]),
        "p_outside": _share(total["outside_energy"], total["estimate_energy"]),
        **{key: finite(mean) for key, mean in means.items()},
        "si_snr_gain_db": finite(means["si_snr_db"] - means["si_snr_mixture_db"]),
        "metronome_e_m": _share(total["metronome_missed"], total["stops"]),
        "metronome_false_stops_per_minute": _share(
            total["metronome_false_stops"], total["minutes"], 1
        ),
    }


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
        by_snr.append({"snr_db": snr_db, "mixtures": len(group), "stops": stops} | _rates(group))
    bins: list[list[StopScore]] = [[] for _ in LOCAL_SNR_BINS]
    for stop in (stop for score in scores for stop in score.stops):
        bins[min(len(bins) - 1, max(0, math.floor(stop.local_snr_db / 5) + 1))].append(stop)
    by_local_snr = [
        {
            "local_snr_db": label,
            "stops": len(stops),
            "e_m": _share(sum(stop.missed for stop in stops), len(stops)),
            "p_el": _share(sum(s.lost_energy for s in stops), sum(s.ideal_energy for s in stops)),
        }
        for label, stops in zip(LOCAL_SNR_BINS, bins, strict=True)
    ]
    return {
        "mixtures": len(scores),
        **_rates(scores),
        "by_snr": by_snr,
        "by_local_snr": by_local_snr,
    }
