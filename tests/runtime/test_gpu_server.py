"""Workers that feed an emulated GPU: what they give, and how they end."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from cochsep import Separator
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import plan_mixtures
from cochsep.errors import AudioError, CochsepError
from cochsep.inference.chunks import usual_samples
from cochsep.inference.streaming import Stream
from cochsep.runtime.gpu_server import GpuServer
from cochsep.runtime.threads import in_threads
from cochsep.settings import MixingSettings
from cochsep.store.cache import Cache
from cochsep.tasks.unvoiced import batched
from cochsep.tasks.unvoiced.cached import FeatureStore, source_pitch, tracked_pitch
from cochsep.tasks.unvoiced.units import StoredUnits
from experiments.gpu_check.checks import apart
from tests import jobs
from tests.emulator import GPU, emulated_gpu
from tests.models import Shares
from tests.signals import RATE, noise


def results_of(work, items, lent=torch.neg):
    with emulated_gpu():
        server = GpuServer(GPU)
        call = server.remote(lent)
        with server.at_work(lambda item: work(call, item), items) as made:
            return list(made)


def test_workers_get_any_tensor_back_from_the_device():
    given = [noise(3, 4).T, torch.ones(0, 2), torch.tensor(2), noise(300_000).bfloat16()]

    def work(call, number):
        yield number, os.getpid(), call(given[number])

    made = results_of(work, range(4), lambda x: {"on": x.device.type, "twice": 2 * x})
    assert len({pid for _, pid, _ in made} - {os.getpid()}) == 2
    assert sorted(number for number, *_ in made) == [0, 1, 2, 3]
    for number, _, answer in made:
        assert answer["on"] == "cuda"
        assert torch.equal(answer["twice"], 2 * given[number])


def test_a_workers_threads_each_get_their_own_answer():
    def work(call, _):
        yield from in_threads(call, [torch.full((100_000,), n) for n in range(12)], 3)

    answers = [answer.unique().tolist() for answer in results_of(work, [0])]
    assert answers == [[-number] for number in range(12)]


def refuse(call):
    raise AudioError("It is no audio.")


@pytest.mark.parametrize(
    ("end", "error", "message"),
    [
        (refuse, AudioError, "^It is no audio.$"),
        (lambda call: Path("/no/such").read_bytes(), FileNotFoundError, "In a worker"),
        (lambda call: call("text"), TypeError, "neg"),
        (lambda call: os.kill(os.getpid(), signal.SIGKILL), CochsepError, "was killed"),
    ],
)
def test_one_workers_end_stops_the_others(end, error, message):
    def work(call, number):
        while number:
            yield call(torch.ones(1))
        end(call)

    of_earlier_tests = set(multiprocessing.active_children())
    with pytest.raises(error, match=message):
        results_of(work, [0, 1])
    assert set(multiprocessing.active_children()) <= of_earlier_tests


def _work_for_ever(report):
    multiprocessing.current_process().daemon = False

    def work(call, number):
        os.kill(os.getpid(), signal.SIGTERM)  # As from Slurm, which means it for the first.
        os.write(report, b"+")
        while True:
            yield call(torch.ones(1))

    results_of(work, [0, 1])


def test_workers_end_when_their_first_process_is_killed():
    heard, report = os.pipe()
    first = multiprocessing.get_context("fork").Process(target=_work_for_ever, args=[report])
    first.start()
    os.close(report)
    with os.fdopen(heard, "rb") as pipe:
        assert pipe.read(2) == b"++"
        first.kill()
        assert pipe.read() == b""  # Only once every process that holds it has ended.
    first.join()


class OnAnyDevice(Shares):
    """It has room for four seconds, and notes its batches' shapes."""

    def forward(self, waveform, lengths, pitch_hz):
        if waveform.numel() > 4 * RATE:
            raise RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR")
        self.shapes.add(tuple(waveform.shape))
        return super().forward(waveform, lengths, pitch_hz)


@pytest.fixture
def recordings_of_any_length(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cochsep.batch.work.BYTES_PER_S", 1)  # Few files then need two workers.
    Path("in").mkdir()
    for number in range(12):
        wave = 0.1 * noise(3001 * (number + 1), seed=number).numpy()
        soundfile.write(f"in/{number}.wav", wave, (RATE, 22_050)[number % 2])
    Path("in/bad.wav").write_text("No audio.")


def on_the_gpu(output, save):
    model = OnAnyDevice()
    model.shapes = set()
    with emulated_gpu() as gpu:
        return jobs.run("in", output, save, model.to(GPU)), model.shapes, gpu


def test_workers_write_what_one_process_does_and_resume(recordings_of_any_length):
    summary, shapes, gpu = on_the_gpu("gpu", ["audio", "decisions"])
    jobs.run("in", "cpu", ["audio", "decisions"])
    assert (summary.separated, summary.failed) == (12, 1)
    assert len([*Path("gpu/.cochsep").glob("*.done")]) == 2
    assert all(samples % 8000 == 0 for _, samples in shapes)
    assert gpu.waits.count("to") == 0
    for name, row in jobs.rows("cpu").items():
        found = jobs.rows("gpu")[name]
        if row.get("sample_rate") == 22_050:  # Resampling a batch at once changes the last bits.
            rests = [soundfile.read(f"{folder}/{name}/rest.wav")[0] for folder in ("cpu", "gpu")]
            np.testing.assert_allclose(*rests, atol=1e-6)
            found["output_sha256"] = row["output_sha256"]
        assert found == row  # They hold the digest of every file.
    assert on_the_gpu("gpu", ["audio"])[0].already_done == 12


@pytest.mark.parametrize("batch_s", [4, 8])  # With 8, the batches sent ahead do not fit.
def test_a_long_recording_is_sent_ahead_and_gives_what_one_process_does(
    batch_s, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Shares, "context_frames", 50)
    soundfile.write("a.wav", 0.1 * noise(21 * RATE + 7).numpy(), RATE)
    jobs.run("a.wav", "cpu", ["audio", "decisions"], chunk_s=1)
    monkeypatch.setattr("cochsep.inference.streaming.batch_samples", lambda *_: batch_s * RATE)
    early, analyse = torch.zeros(()).share_memory_(), Stream._analyse_early
    monkeypatch.setattr(Stream, "_analyse_early", lambda *a: (early.fill_(1), analyse(*a))[1])
    model = OnAnyDevice()
    model.shapes = set()
    with emulated_gpu():
        jobs.run("a.wav", "gpu", ["audio", "decisions"], model.to(GPU), chunk_s=1)
    assert early == 1
    assert jobs.rows("gpu") == jobs.rows("cpu")  # They hold the digest of every file.


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks on the CPU")
@pytest.mark.parametrize(("threads", "long_s", "runs"), [(2, 1, 2), (2, 60, 1), (5, 1, 1)])
def test_a_few_cpu_threads_become_workers_if_each_has_as_much_to_do(
    recordings_of_any_length, monkeypatch, threads, long_s, runs
):
    soundfile.write("in/long.wav", 0.1 * noise(long_s * RATE).numpy(), RATE)
    jobs.run("in", "one", ["audio", "analysis"])
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    summary = jobs.run("in", "several", ["audio", "analysis"])
    assert (summary.separated, summary.failed) == (13, 1)
    assert len([*Path("several/.cochsep").glob("*.done")]) == runs
    assert jobs.rows("several") == jobs.rows("one")


def test_only_what_is_saved_leaves_the_device(recordings_of_any_length):
    saves = ["audio"], ["analysis"], ["decisions"]
    fetched = [on_the_gpu(save[0], save)[2].fetched_bytes for save in saves]
    # The model has two masks and one array of decisions, all of one size.
    assert fetched[1] - fetched[0] == 2 * (fetched[2] - fetched[1]) > 0


def test_padded_lengths_are_few_and_waste_little():
    lengths = np.arange(2 * RATE, 40 * RATE, 997).tolist()
    padded = [*map(usual_samples, lengths)]
    assert len(set(padded)) <= 20
    assert all(1 <= after / before <= 1.25 for before, after in zip(lengths, padded, strict=True))


@pytest.mark.parametrize("tracked", [True, False])
def test_features_in_batches_are_those_of_single_mixtures(tracked, corpus, tmp_path, monkeypatch):
    plans = plan_mixtures(read_corpus([corpus]), MixingSettings(count=3), 0)
    analyse, rows = batched._analyse, []

    def cramped(analyser, audio, *rest):
        if len(audio) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        rows.append(len(audio))
        return analyse(analyser, audio, *rest)

    def units(device):
        analyser, cache = Separator.load(device=device).model.analyser, Cache(tmp_path)
        source = tracked_pitch(analyser) if tracked else source_pitch()
        return StoredUnits(FeatureStore(analyser, cache), plans, source).read([5, 90]), cache

    monkeypatch.setattr(batched, "_analyse", cramped)
    monkeypatch.setattr(batched, "batch_samples", lambda device, heavy: 6 * RATE)
    expected, cache = units("cpu")
    with emulated_gpu():
        (found, filled), (_, reused) = units("cuda"), units("cuda")
    assert max(rows) == 2
    assert torch.equal(found.labels, expected.labels)
    assert apart(found.features, expected.features) < 1e-3
    assert {**filled.computed, "mixture": 3} == cache.computed
    assert not reused.computed
