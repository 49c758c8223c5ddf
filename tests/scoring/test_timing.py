"""Another system's estimates that are late, short or at 8 kHz."""

import numpy as np
import pesq
import pytest
import soundfile
import torch
import torch.nn.functional as F

from cochsep.auditory.frames import frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import two_voices
from cochsep.corpora.premixed import read_premixed
from cochsep.errors import CorpusError
from cochsep.scoring.estimates import Estimates
from cochsep.scoring.extra_metrics import Metrics
from cochsep.scoring.timing import delay_samples, timing_notes
from cochsep.tasks import Task


@pytest.fixture(scope="module")
def sources():
    return two_voices().sources[:, :32_000]


def shifted(signals, samples):
    return F.pad(signals, (samples, -samples))


def good(sources):
    """Estimates at about 20 dB."""
    return sources + 0.1 * sources.flip(0)


@pytest.mark.parametrize("samples", [0, 1, 160, -37, 4000])
def test_a_delay_is_found_whatever_the_order_sign_and_level(sources, samples):
    assert delay_samples(-0.01 * shifted(good(sources), samples).flip(0), sources) == samples


def test_bad_estimates_are_not_called_late(sources):
    mixture = sources.sum(0, keepdim=True)
    noise = torch.randn(mixture.shape, generator=torch.Generator().manual_seed(0))
    for estimates in (mixture, noise, 0 * noise, sources.flip(1), sources):
        assert delay_samples(estimates, sources) == 0
    assert delay_samples(sources[:1], sources[1:]) == 0


def write(folder, sources, estimates, rate):
    files = {"set/mix": sources.sum(0), "set/s1": sources[0], "set/s2": sources[1]}
    for name, signal in (files | {"theirs/s1": estimates[0], "theirs/s2": estimates[1]}).items():
        (folder / name).mkdir(parents=True)
        soundfile.write(folder / name / "a.wav", signal.numpy(), rate, "FLOAT")


def score(folder, sources, estimates, rate=16_000, metrics=()):
    write(folder, sources, estimates, rate)
    scoring = Task("talkers").scoring
    scorer = scoring.Scorer(GammatoneBank(), read_premixed(folder / "set"))
    scores, added = scorer.of_system(Estimates(folder / "theirs"), Metrics(metrics))
    summary, row = {"mixtures": 1}, scoring.as_row(scores[0]) | (added[0] if added else {})
    scorer.add_conditions(summary, [row])
    return summary, row


def test_late_estimates_are_named_with_their_delay(tmp_path, sources):
    summary, row = score(tmp_path, sources, shifted(good(sources), 160))
    assert (row["delay_ms"], row["padded_ms"]) == (10, 0)
    assert "1 of 1 mixtures are 10 ms late" in timing_notes(summary)[0]


@pytest.mark.parametrize(("missing", "words"), [(256, "16 ms short"), (-512, "32 ms too long")])
def test_a_part_frame_is_padded_or_cut_with_a_note(tmp_path, sources, missing, words):
    sources = F.pad(sources, (0, 256))
    _, whole = score(tmp_path / "whole", sources, good(sources))
    summary, row = score(tmp_path, sources, F.pad(good(sources), (0, -missing)))
    assert row == whole | {"delay_ms": 0, "padded_ms": missing / 16}
    assert [words in note for note in timing_notes(summary)] == [True]


def test_more_than_a_frame_is_refused(tmp_path, sources):
    with pytest.raises(CorpusError, match="Only 128 ms"):
        score(tmp_path, sources, good(sources)[:, :-2049])


def test_a_mask_may_lack_its_last_frame_but_no_more(tmp_path):
    bank, estimates = GammatoneBank(), Estimates(tmp_path)
    mask = np.ones((len(bank.center_hz), frame_count(1000) - 1))
    (tmp_path / "a").mkdir()
    np.savez(tmp_path / "a/analysis.npz", mask_one=mask, mask_two=mask[:, 1:])
    found = estimates.analysis("a").mask("one", bank, 1000)
    assert (found[0].tolist(), estimates.padding("a")) == ([*mask[0], 0], 160)
    with pytest.raises(CorpusError, match="needs the shape"):
        estimates.analysis("a").mask("two", bank, 1000)


@pytest.mark.parametrize(
    ("rate", "mode", "band"), [(8000, "narrowband", "nb"), (16_000, "wideband", "wb")]
)
def test_pesq_follows_the_rate_of_the_set(tmp_path, sources, rate, mode, band):
    sources = resample(sources, 16_000, rate)
    summary, row = score(tmp_path, sources, good(sources), rate, ["pesq"])
    pairs = zip(sources.numpy(), good(sources).numpy(), strict=True)
    # A set at 8 kHz is read at 16 kHz, and the way back loses its last 200 Hz.
    assert row["pesq"] == pytest.approx(
        np.mean([pesq.pesq(rate, *p, band) for p in pairs]), abs=0.01
    )
    assert summary == {"mixtures": 1, "pesq_mode": mode}
    assert row["pesq_mode"] == mode


def test_the_command_names_the_kind_of_pesq_and_the_delay(tmp_path, sources, cochsep):
    sources = resample(sources, 16_000, 8000)
    write(tmp_path, sources, shifted(good(sources), 80), 8000)
    keys = {"mixtures": "set", "estimates": "theirs", "output": "out"}
    paths = [f"{key}={tmp_path / name}" for key, name in keys.items()]
    outcome = cochsep("evaluate", "task=talkers", "metrics=[pesq]", *paths)
    shown = [(tmp_path / "out" / name).read_text() for name in ("scores.tex", "index.html")]
    for text in (outcome.out, *shown):
        assert "PESQ, narrowband" in text
        assert "10 ms late" in text
