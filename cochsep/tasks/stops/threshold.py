"""Choose the threshold above which the network's peaks count as stops."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.clips import read_clip
from cochsep.corpora.noisy import NoisyPairing, Utterance
from cochsep.formats.labels import Phone
from cochsep.runtime.compute import true_float32
from cochsep.runtime.progress import progress
from cochsep.scoring.metrics import match_times
from cochsep.tasks.stops.model import CANDIDATE_LOG_ODDS, NetworkModel

NOISE_PIECE_SAMPLES = 30 * SAMPLE_RATE
"""As much of a noise as is analysed at once."""

# The limit must hold in the worst of several conditions, so sampling noise in any of them raises
# the threshold. At 33 false stops a minute, two minutes give each rate to about 12 %.
_LEAST_SPEECH_S = 120
_LEAST_NOISE_S = 20

Stops = Mapping[Utterance, Sequence[Phone]]


def shortage(plans: Sequence[NoisyPairing], noises: Mapping[str, Tensor]) -> str | None:
    """Say what is lacking, if there is too little speech or noise to choose a threshold."""
    first = {plan.utterance.audio for plan in plans if plan.snr_db == plans[0].snr_db}
    speech_s = sum(len(read_clip(clip)) for clip in first) / SAMPLE_RATE
    noise_s = sum(min(len(one), NOISE_PIECE_SAMPLES) for one in noises.values()) / SAMPLE_RATE
    if speech_s >= _LEAST_SPEECH_S and noise_s >= _LEAST_NOISE_S:
        return None
    return (
        f"A threshold needs {_LEAST_SPEECH_S} s of development speech at each SNR and "
        f"{_LEAST_NOISE_S} s of noise, and there are {speech_s:.0f} s and {noise_s:.0f} s"
    )


@torch.no_grad()
def choose_threshold(
    model: NetworkModel, plans: Sequence[NoisyPairing], stops: Stops, noises: Mapping[str, Tensor]
) -> float:
    """Find the lowest threshold within the false-stop limit, at each SNR and in noise alone."""
    device, thresholds = model.bank.taps.device, torch.arange(CANDIDATE_LOG_ODDS, 10, 0.05)
    excess: dict[float | None, Tensor] = {}

    def tally(condition: float | None, waveform: Tensor, starts_s: Sequence[float]) -> None:
        periphery = Periphery(model.bank, waveform[None].to(device))
        with true_float32(device):
            events = model.network(model.network.cues(periphery)).events
        peaks, offset_s = (
            v[0].cpu() for v in model.peaks(events[..., 0], periphery.audible_frames)
        )
        times_s = torch.arange(len(peaks)) / FRAME_RATE + offset_s
        detections = (times_s[peaks > threshold].tolist() for threshold in thresholds)
        false = torch.tensor(
            [len(found) - len(match_times(starts_s, found)) for found in detections]
        )
        allowed = model.settings.false_stops_per_minute * len(waveform) / SAMPLE_RATE / 60
        excess[condition] = excess.get(condition, 0) + false - allowed

    for plan in progress(plans, "Choosing the threshold"):
        tally(plan.snr_db, plan.load().waveform, [s.start_s for s in stops[plan.utterance]])
    for noise in noises.values():
        tally(None, noise[:NOISE_PIECE_SAMPLES], [])
    allowed = thresholds[(torch.stack(list(excess.values())) <= 0).all(0)]
    return float(allowed[0] if len(allowed) else thresholds[-1])
