"""Figures 1, 2, 3 and 6 of the 2003 paper, for ``stops_paper.py``."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import signal, stats

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE, STEP_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import mix
from cochsep.formats.labels import STOPS, stops_of
from cochsep.scoring.figures import save_figure
from cochsep.tasks.stops.bayes import BurstFeatures
from cochsep.tasks.stops.paper_model import OnsetModel


def spectrogram(axes, waveform: torch.Tensor, title: str, top_db: float | None = None) -> float:
    """Show 65 dB of a wide-band spectrogram, and give the level of its top."""
    hz, times_s, power = signal.spectrogram(waveform.numpy(), SAMPLE_RATE, "hann", 96, 80, 256)
    level_db = 10 * np.log10(power + 1e-20)
    top_db = level_db.max() if top_db is None else top_db
    axes.pcolormesh(times_s, hz / 1000, level_db, cmap="Greys", vmin=top_db - 65, vmax=top_db)
    axes.set_ylabel("kHz")
    axes.set_title(title, loc="left")
    return top_db


def draw_burst(path: Path, model: OnsetModel, utterances) -> None:
    """Follow the first /g/ through the channel nearest 1 kHz."""
    waveform, stop = next(
        (w, phone) for w, phones in utterances for phone in phones if phone.name == "g"
    )
    periphery = Periphery(model.bank, waveform[None])
    channel = (model.bank.center_hz - 1000).abs().argmin()
    settings = model.settings.onsets
    rate = model.transduce(periphery, settings.align, settings.input_rms)[1][0, channel]
    average = model.average_rate(periphery)[0, channel]
    figure = Figure((7, 9), layout="constrained")
    axes = figure.subplots(5, sharex=True)
    limits_s = (stop.start_s - 0.05, stop.end_s + 0.02)
    curves = {
        0: ("(a) Waveform of /g/", waveform, SAMPLE_RATE),
        2: ("(c) Firing rate at 1 kHz (spikes/s)", rate, SAMPLE_RATE),
        3: ("(d) Average firing rate", average, STEP_RATE),
        4: (
            "(e) Its rise d(t), and the threshold",
            average - average.roll(model.timing[0]),
            STEP_RATE,
        ),
    }
    for row, (title, values, per_s) in curves.items():
        shown = torch.arange(*(round(limit * per_s) for limit in limits_s)).clamp(
            0, len(values) - 1
        )
        axes[row].plot(shown / per_s, values[shown], linewidth=0.8)
        axes[row].set_title(title, loc="left")
    spectrogram(axes[1], waveform, "(b) Spectrogram")
    axes[4].axhline(settings.threshold, linestyle="--", color="grey")
    axes[4].set(xlim=limits_s, xlabel="Time (s)")
    save_figure(figure, path)


def draw_templates(path: Path, model: OnsetModel) -> None:
    """Show the six templates, paired by place of articulation."""
    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, pair in zip(panels, ("td", "pb", "kg"), strict=True):
        for name, style in zip(pair, ".-", strict=True):
            template = model.classifier.templates[STOPS.index(name)]
            axes.semilogx(model.bank.center_hz, template, style, label=f"/{name}/")
        axes.set_xlabel("Centre frequency (Hz)")
        axes.legend()
    panels[0].set_ylabel("Mean auditory spectrum")
    save_figure(figure, path)


def draw_densities(
    path: Path, model: OnsetModel, stops: BurstFeatures, others: BurstFeatures
) -> None:
    """Show the features' histograms with the model's densities, and the published ones dotted."""
    figure = Figure((13, 3.8), layout="constrained")
    spectrum, intensity, decay = figure.subplots(1, 3)
    k_s, k_i = np.linspace(-0.6, 1, 200), np.linspace(-20, 60, 200)
    fitted = model.classifier.spectrum_densities.tolist()
    classes = zip(
        (stops, others), ("stops", "interference"), fitted, ((80, 18), (30, 24)), strict=True
    )
    for index, (features, name, *densities) in enumerate(classes):
        style = {"density": True, "alpha": 0.4, "color": f"C{index}", "label": name}
        spectrum.hist(model.classifier.match(features.spectrum).numpy(), k_s[::6], **style)
        decay.hist(features.decay.numpy(), np.arange(1.5, 41), **style)
        for (scale, degrees), line in zip(densities, "-:", strict=True):
            spectrum.plot(
                k_s, scale * stats.chi2.pdf(scale * (1 - k_s), degrees), f"C{index}{line}"
            )
    intensity.hist(stops.intensity_db.clamp_min(-99).numpy(), k_i[::7], density=True, alpha=0.4)
    for name, (shift, degrees), line in (
        ("the model's", model.classifier.intensity_density.tolist(), "C0-"),
        ("published", (18, 32), "C0:"),
    ):
        intensity.plot(k_i, stats.chi2.pdf(k_i + shift, degrees), line, label=name)
    for axes, label in ((spectrum, "$k_S$"), (intensity, "$k_I$ (dB)"), (decay, "$k_D$")):
        axes.set(xlabel=label, ylabel="Density")
        axes.legend()
    save_figure(figure, path)


def draw_example(path: Path, model: OnsetModel, utterances, noises) -> None:
    """Draw the separation from rain at 10 dB of a man's utterance, other than TIMIT's SA ones."""
    speech, phones = next(
        one
        for one in utterances
        if one.audio.parent.name[-5].lower() == "m" and one.audio.stem[:2].lower() != "sa"
    ).read()
    mixture = mix(speech, next(noise for name, noise in noises.items() if "rain" in name), 10.0)
    result = Separator(model, {})(mixture.waveform, SAMPLE_RATE)
    figure = Figure((10, 11), layout="constrained")
    axes = figure.subplots(5, sharex=True)
    top_db = spectrogram(axes[0], mixture.sources[0], "(a) Speech, with its stops")
    spectrogram(axes[1], mixture.waveform, "(b) With rain at 10 dB", top_db)
    voiced = model.resynthesis(mixture.waveform, result.masks["voiced"])
    spectrogram(axes[2], voiced, "(c) Voiced speech", top_db)
    spectrogram(axes[3], result.sources["speech"], "(d) With the detected stops", top_db)
    learned = Separator.load("stops", device="cpu")(mixture.waveform, SAMPLE_RATE)
    spectrogram(axes[4], learned.sources["speech"], "(e) The bundled model, with its stops", top_db)
    marks = {
        0: [stop.start_s for stop in stops_of(phones)],
        3: result.stop_times_s,
        4: learned.stop_times_s,
    }
    for row, times_s in marks.items():
        axes[row].plot(times_s, [7.6] * len(times_s), "v", color="C3")
    axes[4].set_xlabel("Time (s)")
    save_figure(figure, path)
