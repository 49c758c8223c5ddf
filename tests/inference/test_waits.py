"""How often a ``Separator`` waits for a GPU, and what a worker leaves to it."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from cochsep.auditory import resampling
from tests.batch.test_files import put, read
from tests.emulator import GPU, emulated_gpu
from tests.jobs import run
from tests.models import Census, Crowd, Shares, Stereo, separator_of
from tests.signals import RATE, noise


class Eventful(Shares):
    def forward(self, waveform, lengths, pitch_hz):
        result = super().forward(waveform, lengths, pitch_hz)
        loud = result.masks["talker1"][:, 0]
        return replace(result, event_times_s={"stop": (0 * loud).where(loud > 0.99, torch.nan)})


@pytest.mark.parametrize("kind", [Shares, Eventful, Crowd])
def test_the_waits_do_not_grow_with_the_number_of_recordings(kind, monkeypatch):
    waves, waits = [0.6 * noise(2000 + n, seed=n).float().tanh() for n in range(12)], []
    note = Census.note
    monkeypatch.setattr(Census, "note", lambda *a: note(*a) if a[1].pitch_hz.is_cpu else 1 / 0)
    expected = separator_of(kind()).each(waves, RATE)
    for count in (2, 12):
        with emulated_gpu() as gpu:
            results = separator_of(kind().to(GPU)).each(waves[:count], RATE)
            waits.append(len(gpu.waits))
            assert results[1].sources["talker2"].is_cuda
            found = [{name: s.cpu() for name, s in one.sources.items()} for one in results]
    assert waits[0] == waits[1]
    torch.testing.assert_close(found, [one.sources for one in expected])


def test_workers_leave_resampling_and_the_upper_band_to_the_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        put(f"in/{number}.wav", number, (9000 + 500 * number, 2), 48_000)
    run("in", "cpu", model=Stereo())
    polyphase, devices = resampling._polyphase, []

    def noting(*arguments):
        devices.append(arguments[-1].type)  # A worker's own calls would not reach this list.
        return polyphase(*arguments)

    monkeypatch.setattr(resampling, "_polyphase", noting)
    with emulated_gpu():
        assert run("in", "gpu", model=Stereo().to(GPU)).separated == 6
    # Once for the analysis and for `stops`, and three times for `speech` with its upper band.
    assert devices == ["cuda"] * 5
    for path in Path("cpu").glob("*/*.wav"):
        assert abs(read(path) - read("gpu" / path.relative_to("cpu"))).max() < 1e-5


def test_a_gpu_skips_context_except_at_a_recordings_end(monkeypatch):
    class Skipping(Shares):
        skips_context, context_frames = True, 50

        def forward(self, waveform, lengths, pitch_hz, kept=None):
            told.append(kept)
            return super().forward(waveform, lengths, pitch_hz)

    monkeypatch.setattr("cochsep.inference.streaming.batch_samples", lambda *_: RATE)
    told = []
    with emulated_gpu():
        separator_of(Skipping().to(GPU), 1)(noise(7 * RATE // 2 + 500).float(), RATE)
    assert sorted(told, key=str) == [None, range(100), range(50, 150), range(50, 150)]
