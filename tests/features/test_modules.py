"""The front end as parts of a user's model."""

import numpy as np
import pytest
import torch
from scipy import fft, signal
from torch import nn

from cochsep import CochsepError, FeatureExtractor
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis
from cochsep.auditory.periphery import Periphery
from cochsep.features.frame_level import Cochleagram, FrameGfcc, GammatoneFeature
from cochsep.features.gfcc import SpectralGfcc, UnitGfcc
from tests.signals import noise


class OnBank(nn.Module):
    def __init__(self, stage, call):
        super().__init__()
        self.bank, self.call = GammatoneBank(4), call
        self.stage = stage(self.bank)

    def forward(self, wave):
        return self.call(self.stage, self.bank, wave)


MODULES = {
    "bank": lambda: GammatoneBank(8),
    "cochleagram": lambda: Cochleagram(GammatoneBank(8)),
    "gf at 8 kHz": lambda: GammatoneFeature(GammatoneBank(4, sample_rate=8000)),
    "frame gfcc": lambda: FrameGfcc(GammatoneBank(8), 5),
    "spectral gfcc": lambda: OnBank(lambda _: SpectralGfcc(), lambda f, bank, x: f(x, bank)),
    "unit gfcc": lambda: OnBank(lambda _: UnitGfcc(), lambda f, _, x: f(x[:, None])),
    "resynthesis": lambda: OnBank(Resynthesis, lambda f, bank, x: f(x, bank.cochleagram(x) > 5)),
}


@pytest.mark.parametrize("name", MODULES)
def test_half_precision_rounds_only_the_result(name):
    module, wave = MODULES[name](), noise(2, 700).bfloat16().half().float()
    expected = module(wave)
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        found = module.to(dtype)(wave if dtype == torch.float64 else wave.to(dtype))
        assert found.dtype == dtype
        assert torch.equal(found, expected.to(dtype))
    assert module.to("meta")(wave.to("meta")).is_meta
    assert not module.state_dict()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
@pytest.mark.parametrize("name", MODULES)
def test_an_exported_or_traced_module_takes_any_length(name):
    module, example = MODULES[name](), noise(2, 900).float()
    free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("samples", min=2)}
    exported = torch.export.export(module, (example,), dynamic_shapes=(free,)).module()
    traced = torch.jit.trace(module, example, check_trace=False)
    for shape in ((1, 100), (3, 6401)):
        expected = module(wave := noise(*shape, seed=1).float())
        for graph in (exported, traced):
            # Rounding, which the cube roots magnify.
            torch.testing.assert_close(graph(wave), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("rate", "high_hz"), [(8000, 3800), (22_050, 10_000), (48_000, 20_000)])
def test_features_at_other_rates_equal_scipys(rate, high_hz):
    bank, wave, hop = GammatoneBank(6, 60, high_hz, rate), noise(rate // 4), rate // 100
    centres, frames = bank.center_hz.tolist(), -(-len(wave) // hop) + 1
    # SciPy's response starts at time 0, with a zero, and ours one sample later.
    taps = [signal.gammatone(hz, "fir", numtaps=rate // 4, fs=rate)[0][1:] for hz in centres]
    response = signal.fftconvolve(wave[None], taps, axes=1)[:, : len(wave)]
    energy = [(response[:, max(0, m - 1) * hop : (m + 1) * hop] ** 2).sum(1) for m in range(frames)]
    rectified = np.pad(abs(response), ((0, 0), (0, 2 * hop)))
    levels = abs(signal.resample_poly(rectified, 1, hop, axis=1)[:, :frames])
    gf = (levels * middle_ear_gain(bank.center_hz)[:, None].numpy()) ** (1 / 3)
    assert centres[-1] == pytest.approx(high_hz)
    # SciPy's ERB constants differ from ours in the fifth digit.
    np.testing.assert_allclose(bank(wave), response, atol=2e-4 * abs(response).max())
    np.testing.assert_allclose(Cochleagram(bank)(wave).T, energy, rtol=2e-3)
    np.testing.assert_allclose(GammatoneFeature(bank)(wave), gf, atol=1e-3)
    cepstra = fft.dct(gf, axis=0, norm="ortho")
    np.testing.assert_allclose(FrameGfcc(bank, 4)(wave), cepstra[:4], atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_an_all_one_mask_returns_a_tone_at_any_rate(rate):
    bank, tone = GammatoneBank(64, sample_rate=rate), torch.sin(2 * torch.arange(rate // 4))
    again = Resynthesis(bank)(tone, torch.ones_like(bank.cochleagram(tone)))
    middle = slice(rate // 12, rate // 6)
    torch.testing.assert_close(again[middle], tone[middle], atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", [Cochleagram, GammatoneFeature, FrameGfcc])
@pytest.mark.parametrize("rate", [8000, 16_000])
def test_padding_changes_nothing_and_gives_zeros(kind, rate):
    module, batch = kind(GammatoneBank(4, sample_rate=rate)), noise(2, 3000)
    found, alone = module(batch, torch.tensor([3000, 1111]))[1], module(batch[1, :1111])
    torch.testing.assert_close(found[:, : alone.shape[1]], alone)
    assert not found[:, alone.shape[1] :].any()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GammatoneBank(8, 50, 8000, 8000), "high_hz must be from 50 to 4000"),
        (lambda: GammatoneBank(sample_rate=44.1), "sample_rate must be"),
        (lambda: FrameGfcc(GammatoneBank(8), 9), "from 1 to the 8 channels"),
        (lambda: Periphery(GammatoneBank(4, sample_rate=8000), noise(1, 99)), "Resample"),
        (lambda: SpectralGfcc()(noise(99), GammatoneBank(4, sample_rate=8000)), "Resample"),
        (lambda: FeatureExtractor("gf", coefficients=13), "no effect"),
    ],
)
def test_what_cannot_work_is_refused(make, cause):
    with pytest.raises(CochsepError, match=cause):
        make()


def test_an_extractor_follows_its_host_model_and_never_learns(speech):
    host = nn.ModuleDict({"front": FeatureExtractor(["gf", "frame_gfcc"], "cpu", coefficients=13)})
    before = host["front"](speech[8000:16_000], 16_000)
    assert (len(before["center_hz"]), len(before["gf"]), len(before["frame_gfcc"])) == (128, 64, 13)
    after = host.train().bfloat16()["front"](speech[8000:16_000], 16_000)
    assert before["pitch_hz"].any()
    assert torch.equal(after["pitch_hz"], before["pitch_hz"])
    assert torch.equal(after["gf"], before["gf"].bfloat16())
    assert not host.state_dict()
    assert host.to("meta")["front"].engine.device.type == "meta"
