import fast_bss_eval
import numpy as np
import pesq
import pystoi
import pytest
import torch

from cochsep.corpora.demo import two_voices
from cochsep.errors import ConfigError
from cochsep.scoring.extra_metrics import Metrics


def peak(estimate, reference, scale=1.0):
    return scale * (estimate - reference).abs().max()


@pytest.fixture(scope="module")
def signals():
    mixture, sources = (part[..., :32_000] for part in two_voices())
    hiss = 0.003 * torch.randn(sources.shape, generator=torch.Generator().manual_seed(0))
    return sources + 0.1 * sources.flip(0) + hiss, sources, mixture


def test_each_metric_equals_its_library(signals):
    found = Metrics(["sdr", "PESQ", "estoi"])(*signals)
    estimates, sources, mixture = (part.double().numpy() for part in signals)
    *ratios, order = fast_bss_eval.bss_eval_sources(sources, estimates)
    assert order.tolist() == [0, 1]
    pairs = list(zip(sources, estimates, strict=True))
    expected = dict(zip(("sdr", "sir", "sar"), map(np.mean, ratios), strict=True))
    expected["pesq"] = np.mean([pesq.pesq(16_000, *pair, "wb") for pair in pairs])
    expected["estoi"] = np.mean([pystoi.stoi(*pair, 16_000, extended=True) for pair in pairs])
    expected["mixture_estoi"] = np.mean([pystoi.stoi(s, mixture, 16_000, True) for s in sources])
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_with_one_reference_the_rest_of_the_mixture_interferes(signals):
    estimates, sources, mixture = signals
    found = Metrics(["sdr"])(estimates[:1], sources[:1], mixture)
    level_db = 20 * (sources[0].norm() / sources[1].norm()).log10().item()
    # 512 taps also fit a sixtieth of the other signals.
    assert found["sir"] == pytest.approx(level_db + 20, abs=0.7)
    assert found["mixture_sir"] == pytest.approx(level_db, abs=0.7)


@pytest.mark.parametrize("samples", [100, 32_000])
def test_silence_and_scraps_are_undefined(signals, samples):
    estimates, sources, mixture = (part[..., :samples] for part in signals)
    found = Metrics(["sdr", "pesq"])(estimates * (samples == 100), sources, mixture)
    assert [found[name] for name in ("sdr", "sir", "sar", "pesq")] == [None] * 4


def test_a_users_metric_gets_its_arguments(signals):
    estimates, sources, _ = signals
    found = Metrics([{"_target_": f"{__name__}.peak", "scale": 2, "name": "worst"}])(*signals)
    assert found["worst"] == pytest.approx(2 * (estimates - sources).abs().amax(1).mean().item())


@pytest.mark.parametrize(
    "asked",
    [
        ["snr"],
        ["sdr", "SDR"],
        [{"_target_": "no.such"}],
        [{"_target_": f"{__name__}.peak", "x": 1}],
    ],
)
def test_a_wrong_metric_is_refused_before_any_work(asked):
    with pytest.raises(ConfigError, match="metrics"):
        Metrics(asked)


def test_a_faint_estimate_scores_as_a_loud_one(signals):
    estimates, sources, mixture = signals
    metrics = Metrics(["sdr", "pesq"])
    assert metrics(1e-25 * estimates, sources, mixture) == pytest.approx(
        metrics(*signals), abs=1e-3
    )


def test_references_that_are_copies_have_an_sdr_and_no_interference(signals):
    estimates, sources, _ = signals
    found = Metrics(["sdr"])(estimates[[0, 0]], sources[[0, 0]], 2 * sources[0])
    expected = fast_bss_eval.sdr(sources[:1].double().numpy(), estimates[:1].double().numpy())
    assert found["sdr"] == pytest.approx(expected[0], abs=1e-3)
    assert (found["sir"], found["sar"]) == (None, None)
