"""Models that hear audio channels, and the limit on attenuation."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from cochsep import CochsepError, Separator
from tests.batch.test_files import put, read
from tests.emulator import GPU, emulated_gpu
from tests.jobs import rows, run
from tests.models import Shares, Stereo, separator_of
from tests.signals import RATE, noise


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Call(Shares):
    """Each talker is one side of a call."""

    hears_channels, full_band_names = True, ("talker1", "talker2")

    def forward(self, waveform, lengths, pitch_hz):
        result = super().forward(waveform.mean(1), lengths, pitch_hz)
        result.sources.update(talker1=waveform[:, 0] / 2, talker2=waveform[:, -1] / 2)
        return result


@pytest.mark.parametrize("rate", [8000, RATE, 22_050, 48_000])
def test_each_channel_gets_what_it_would_alone_across_chunks(rate):
    wave, separator = noise(3, 6 * rate + 7).float(), separator_of(Stereo(), chunk_s=1)
    together, alone = separator(wave, rate, channels=True), separator(wave, rate)
    assert together.masks["speech"].shape == alone.masks["speech"].shape[1:]
    inner = slice(rate // 50, -rate // 50)  # At the ends, the upper band's share is not a half.
    for name, expected in (alone.sources | {"stops": alone.sources["stops"].mean(0)}).items():
        found = together.sources[name]
        torch.testing.assert_close(found[..., inner], expected[..., inner], atol=2e-3, rtol=0)
    torch.testing.assert_close(together.sources["speech"] + together.sources["rest"], wave)


@pytest.mark.parametrize("rate", [8000, 11_520, 44_100])
def test_a_gpu_converts_a_batch_at_once_and_gives_the_cpus_samples(rate):
    sizes = [(2, rate // 3), (2, 6 * rate), (1, rate // 2), (2, rate // 2)]
    waves = [noise(*size, seed=seed).float() for seed, size in enumerate(sizes)]
    expected = separator_of(Stereo(), 1).each(waves, rate, channels=True)
    with emulated_gpu():
        results = separator_of(Stereo().to(GPU), 1).each(waves, rate, channels=True)
        found = [{name: s.cpu() for name, s in one.sources.items()} for one in results]
    torch.testing.assert_close(found, [one.sources for one in expected], atol=1e-4, rtol=0)


def test_leading_axes_stay_a_batch_and_other_models_hear_the_mean():
    waves, lengths = noise(3, 2, 900).float(), [900, 500, 700]
    result = separator_of(Stereo())(waves, RATE, lengths=lengths, channels=True)
    assert (result.sources["speech"].shape, result.pitch_hz.shape) == ((3, 2, 900), (3, 2, 7))
    assert torch.equal(result.sources["speech"][1, :, :500], waves[1, :, :500] / 2)
    assert not result.sources["rest"][1, :, 500:].any()
    mean = separator_of(Shares())(waves, RATE, channels=True).sources
    torch.testing.assert_close(mean["rest"], waves.mean(1) / 4)
    for wrong in (waves[0, 0], waves[0].T, noise(65, 900)):
        with pytest.raises(CochsepError, match="channels"):
            separator_of(Stereo())(wrong, RATE, channels=True)


def test_files_keep_their_channels_unless_one_is_picked():
    waves = {"two": put("in/two.wav", shape=(9 * RATE, 2)), "one": put("in/one.wav")}
    run("in", model=Stereo(), chunk_s=1, manifests=["lhotse"], format="flac")
    for name, wave in waves.items():
        np.testing.assert_allclose(read(f"out/{name}/speech.flac"), wave / 2, atol=2**-16)
    assert rows()["two"]["channels"] == {"input": 2, "speech": 2, "stops": 1, "rest": 2}
    for source, channels in {"rest": [0, 1], "stops": [0]}.items():
        lines = Path(f"out/{source}.recordings.jsonl").read_text().splitlines()
        assert [json.loads(line)["channel_ids"] for line in lines] == [[0], channels]
    run("in/two.wav", "picked", model=Stereo(), channel=1)
    np.testing.assert_array_equal(read("picked/two/speech.wav"), waves["two"][:, 1] / 2)


def test_sources_of_the_mean_sum_to_it_and_channels_that_cancel_are_refused():
    wave = put("in/call.wav", shape=(RATE, 2))
    put("in/cancels.wav", shape=(9 * RATE, 1), gain=np.array([1, -1]))
    assert "cancel" in run("in", model=Call(), chunk_s=1).first_cause
    np.testing.assert_array_equal(read("out/call/talker2.wav"), wave[:, 1] / 2)
    assert not read("out/call/rest.wav").any()
    assert run("in", "kept", model=Stereo()).separated == 2


def test_a_stereo_file_that_the_model_once_averaged_is_done_again():
    wave, _ = put("in/two.wav", shape=(2000, 2)), put("in/one.wav")
    run("in")
    summary = run("in", model=Call())
    assert (summary.separated, summary.already_done) == (1, 1)
    np.testing.assert_array_equal(read("out/two/talker1.wav"), wave[:, 0] / 2)
    assert run("in", model=Call()).already_done == 2


class Deaf(Stereo):
    def forward(self, waveform, lengths, pitch_hz):
        return super().forward(0 * waveform, lengths, pitch_hz)


def test_no_sound_is_turned_down_by_more_than_the_limit_and_it_binds_the_folder():
    wave, model = put("a.wav", shape=(4800, 2), rate=48_000), Deaf()
    assert model.choose("max_attenuation_db", 20)
    run("a.wav", model=model)
    np.testing.assert_allclose(read("out/a/speech.wav"), 0.1 * wave, atol=1e-7)
    np.testing.assert_allclose(read("out/a/rest.wav"), 0.9 * wave, atol=1e-7)
    with pytest.raises(CochsepError, match=r"max_attenuation_db=20\.0"):
        run("a.wav", model=Deaf())


def test_a_limit_needs_speech_and_a_number_of_decibels():
    with pytest.raises(CochsepError, match="needs a model that gives speech"):
        Separator.load("unvoiced", device="cpu", max_attenuation_db=6)
    for wrong in (-6, float("nan"), True, "6"):
        with pytest.raises(CochsepError, match="max_attenuation_db must be 0 or more"):
            Separator.load("stops", device="cpu", recipe="paper", max_attenuation_db=wrong)
    separator = Separator.load("stops", device="cpu", recipe="paper", max_attenuation_db=0)
    assert not separator(noise(800), RATE).sources["rest"].any()
