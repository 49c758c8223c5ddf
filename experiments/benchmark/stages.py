"""Each stage alone, and the filterbank against its peers."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import baseline
import numpy as np
import torch
from measure import ceilings, numpy_peak_bytes, seconds, tally
from rich.table import Table
from scipy.signal import oaconvolve
from torch import Tensor

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.features.feature_set import Frontend
from cochsep.features.learned import learned_features
from cochsep.inference.chunks import batch_samples
from cochsep.pitch.network_salience import network_salience
from cochsep.tasks import TASKS

CPU = torch.device("cpu")

_Stage = tuple[str, Callable[[], object]]


def _stages(batch: Tensor) -> Iterator[_Stage]:
    """Name each stage of the default recipes."""
    model = Separator.load(device=batch.device).model
    bank, analyser, network = model.bank, model.analyser, model.analyser.network
    periphery = Periphery(bank, batch)
    cues = network.cues(periphery)
    output = network(cues, periphery.valid_frames)
    pitch_hz = analyser.track(Frontend(periphery))
    units = learned_features(output).transpose(0, 1)[:, (pitch_hz > 0).sum(1) == 1]
    yield "Offset and level", lambda: Periphery(bank, batch)
    yield "Energies and envelopes", lambda: Periphery.powers.func(periphery)
    yield "The network's cues", lambda: network.cues(periphery)
    yield "Network", lambda: network(cues, periphery.valid_frames)
    yield (
        "Tracker",
        lambda: analyser.tracker(network_salience(output, analyser.settings.pitch)),
    )
    yield "SVMs", lambda: model.svms(units)
    yield "Resynthesis", lambda: model.resynthesis(batch, output.dominance[..., 0].mT)
    talkers = Separator.load("talkers", device=batch.device).model
    streams = talkers.describe(Frontend(periphery))
    yield "Grouping network", lambda: talkers.network(streams)


def stage_table(audio: Tensor, device: torch.device, repeats: int) -> Table:
    """Time the stages on rows of ``(recordings, samples)``, and compare them with the ceilings."""
    best = ceilings(device)
    batch = audio[: batch_samples(device) // audio.shape[1]].to(device)
    table = Table(
        "Stage",
        "ms",
        "MFLOP",
        "MB moved",
        "Of the ceiling",
        "Peak MB",
        title="Per second of audio",
        caption=f"Ceilings: {best[0] / 1e9:.0f} GFLOP/s, {best[1] / 1e9:.0f} GB/s",
    )
    for name, work in _stages(batch):
        time_s, counted, audio_s = (
            seconds(work, device, repeats),
            tally(work),
            batch.numel() / SAMPLE_RATE,
        )
        totals = (f"{sum(part) / audio_s / 1e6:.0f}" for part in zip(*counted.costs, strict=True))
        share = f"{counted.least_seconds(best) / time_s:.0%}"
        table.add_row(
            name,
            f"{1e3 * time_s / audio_s:.3g}",
            *totals,
            share,
            f"{counted.peak_bytes / audio_s / 1e6:.1f}",
        )
    return table


def filterbank_table(waveform: Tensor, device: torch.device, repeats: int) -> Table:
    """Time 128 channels at full rate."""
    bank, plain, audio_s = GammatoneBank(), waveform.double().numpy(), len(waveform) / SAMPLE_RATE
    taps, center_hz = bank.taps.numpy(), bank.center_hz.numpy()
    single = plain.astype(np.float32), taps.astype(np.float32)
    tuned = np.where(np.abs(taps) > 1e-12, taps, 0).astype(np.float32)  # No subnormal products.
    peers = {
        "SciPy, one call": lambda: baseline.filterbank(plain, taps),
        "SciPy, one call in float32": lambda: baseline.filterbank(*single),
        "The same, tiny taps zeroed": lambda: baseline.filterbank(single[0], tuned),
        "SciPy, a call per channel": lambda: np.stack([oaconvolve(plain, one) for one in taps]),
    }
    if find_spec("gammatone"):
        from gammatone.filters import erb_filterbank, make_erb_filters

        coefficients = make_erb_filters(SAMPLE_RATE, center_hz)
        peers["The gammatone package"] = lambda: erb_filterbank(plain, coefficients)
    bank, waveform = bank.to(device), waveform.to(device)
    ours = seconds(lambda: bank(waveform), device, 3 * repeats)
    table = Table(
        "Filterbank",
        "ms",
        "Times ours",
        "Peak MB",
        title=f"Per second of audio, on {audio_s:.0f} s",
    )
    rows = [("cochsep", ours, tally(lambda: bank(waveform)).peak_bytes)]
    rows += [
        (name, seconds(work, CPU, 3 * repeats), numpy_peak_bytes(work))
        for name, work in peers.items()
    ]
    for name, time_s, peak in rows:
        table.add_row(
            name,
            f"{1e3 * time_s / audio_s:.3g}",
            f"{time_s / ours:.1f}",
            f"{peak / audio_s / 1e6:.0f}",
        )
    return table


def memory_table(audio: Tensor, device: torch.device, repeats: int) -> Table:
    """Time a loaded separator on ``(recordings, samples)``, and on two minutes in one piece."""
    audio = audio.to(device)
    long = audio.flatten().repeat(-(-120 * SAMPLE_RATE // audio.numel()))[: 120 * SAMPLE_RATE]
    table = Table(
        "Task", "Recordings of 3 s", "One of 120 s", title="From memory: ms per second of audio"
    )
    for task in TASKS:
        separator = Separator.load(task, device=device)
        times = (
            seconds(partial(separator, waveform, SAMPLE_RATE), device, count) / waveform.numel()
            for waveform, count in ((audio, repeats), (long, 1))
        )
        table.add_row(task, *(f"{1e3 * SAMPLE_RATE * time_s:.3g}" for time_s in times))
    return table
