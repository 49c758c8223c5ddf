"""The 2012 paper's system: its stages, and its features against a plain rendering."""

from collections.abc import Callable, Iterator

import baseline
import torch
from measure import compiled, seconds
from rich.table import Table
from torch import Tensor

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE, frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.haircell import hair_cell
from cochsep.auditory.periphery import Periphery
from cochsep.features.ams import ams_features
from cochsep.features.feature_set import Frontend
from cochsep.features.gfcc import SpectralGfcc, UnitGfcc
from cochsep.features.pitch_based import pitch_features
from cochsep.pitch.correlogram_salience import CorrelogramSalience
from cochsep.pitch.tracker import PitchTracker
from cochsep.settings import PitchSettings

CPU = torch.device("cpu")


def _stages(batch: Tensor) -> Iterator[tuple[str, bool, Callable[[], object]]]:
    """Name each stage, and say whether it is to run compiled."""
    device = batch.device
    model = Separator.load(recipe="paper", device=device).model
    bank, periphery = model.bank, Periphery(model.bank, batch)
    response, (pitch_hz, frames, features) = periphery.response, model.analyser(Frontend(periphery))
    gfcc, spectral, units = UnitGfcc().to(device), SpectralGfcc().to(device), features[:, frames]
    salience = CorrelogramSalience(PitchSettings()).to(device)
    tracker = PitchTracker(salience.bins, PitchSettings()).to(device)
    everywhere, loud = torch.full_like(pitch_hz[:, 0], 150.0), 1e4 * response
    share = f"{frames.float().mean():.0%}"
    yield "Filterbank", True, lambda: bank(batch)
    yield (
        "Tracker, pitch=fitted",
        True,
        lambda: model.analyser.track(Frontend(Periphery(bank, batch))),
    )
    yield (
        f"Pitch-based features, {share} of frames",
        True,
        lambda: pitch_features(response, pitch_hz),
    )
    yield "GFCC of each unit", True, lambda: gfcc(response)
    yield "SVMs", True, lambda: model.svms(units)
    yield "Pitch-based features, all frames", True, lambda: pitch_features(response, everywhere)
    yield "GFCC of each unit, not compiled", False, lambda: gfcc(response)
    yield "Spectral GFCC", True, lambda: spectral(periphery.waveform, bank)
    yield "AMS", True, lambda: ams_features(response)
    yield "Hair cell", True, lambda: hair_cell(loud)
    yield "Hair cell, not compiled", False, lambda: hair_cell(loud)
    yield "Tracker, pitch=correlogram", True, lambda: tracker(salience(periphery))


def paper_stage_table(audio: Tensor, device: torch.device, repeats: int) -> Table:
    """Time the stages on rows of ``(recordings, samples)``, each in turn with SciPy's filters."""
    batch, taps = audio[: 1 if device.type == "cpu" else 10], GammatoneBank().taps.numpy()
    plain = batch[0].double().numpy()
    table = Table("The paper's stage", "ms", "Against SciPy", title="Per second of audio")
    for name, is_compiled, work in _stages(batch.to(device)):
        with compiled(is_compiled):
            time_s = seconds(work, device, max(2, repeats)) / len(batch)
        scipy_s = seconds(lambda: baseline.filterbank(plain, taps), CPU, max(2, repeats))
        table.add_row(
            name, f"{1e3 * time_s * SAMPLE_RATE / len(plain):.3g}", f"{time_s / scipy_s:.2f}"
        )
    return table


def features_table(waveform: Tensor, device: torch.device, repeats: int) -> Table:
    """Time the paper's 80 features from the waveform, and compare their values."""
    bank, gfcc, waveform = (
        GammatoneBank().to(device),
        UnitGfcc().to(device),
        waveform / waveform.std(),
    )
    pitch_hz, results = torch.linspace(100, 250, frame_count(len(waveform))), {}

    def ours() -> None:
        response = bank(waveform.to(device))
        results["ours"] = torch.cat(
            [pitch_features(response, pitch_hz.to(device)), gfcc(response)], -1
        )

    def plain() -> None:
        results["plain"] = baseline.features(
            waveform.double().numpy(), bank.taps.cpu().numpy(), pitch_hz.numpy()
        )

    with compiled(True):
        times = seconds(ours, device, max(2, repeats)), seconds(plain, CPU, 1)
    error = (results["ours"].cpu() - results["plain"]).abs() / results["plain"].std(
        1, keepdim=True
    ).clamp_min(1e-3)
    agreeing = (error < 0.01).double().mean()
    caption = f"{agreeing:.3%} of values agree within 1% of their feature's deviation"
    table = Table(
        "The paper's features", "ms", "Times ours", title="Per second of audio", caption=caption
    )
    for name, time_s in zip(("cochsep", "NumPy and SciPy"), times, strict=True):
        table.add_row(
            name, f"{1e3 * time_s * SAMPLE_RATE / len(waveform):.0f}", f"{time_s / times[0]:.1f}"
        )
    return table
