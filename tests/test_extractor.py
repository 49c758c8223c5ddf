import numpy as np
import pytest
import soundfile
import torch
from scipy import fft, signal

from cochsep import CochsepError, FeatureExtractor
from cochsep.auditory.correlogram import autocorrelation, envelope
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.haircell import hair_cell
from cochsep.auditory.periphery import Periphery
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features
from cochsep.settings import BankSettings
from cochsep.settings.features import EXTRACTED
from tests.signals import RATE, noise, plain_centres, plain_gammatone, talker

BANK = BankSettings(3, 200, 4000)
KEYS = ["bank.channels=3", "bank.low_hz=200", "bank.high_hz=4000", "device=cpu"]


@pytest.fixture(scope="module")
def extractor():
    return FeatureExtractor(list(EXTRACTED), "cpu", bank=BANK)


@pytest.fixture(scope="module")
def clip(speech):
    return speech[8000:14_001]


@pytest.fixture(scope="module")
def arrays(extractor, clip):
    return extractor(clip, RATE)


def assert_same(found, expected):
    """Float32 rounding, which the roots magnify, is the only difference allowed."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    assert np.isclose(found, expected, 1e-3, 1e-3 * np.abs(expected).max()).mean() > 0.999


def test_the_stages_give_the_same_from_each_others_results(arrays, clip, bundled):
    pitch_hz, bank = bundled(clip, RATE).pitch_hz, GammatoneBank(**vars(BANK))
    response = Periphery(bank, clip[None]).response[0]
    assert torch.equal(arrays["pitch_hz"], pitch_hz)
    assert arrays["pitch"].any()
    assert_same(arrays["pitch"], pitch_features(response, pitch_hz))
    assert_same(arrays["gfcc"], UnitGfcc()(response))
    assert_same(arrays["correlogram"], autocorrelation(response, silence=1e-9))
    assert_same(arrays["cochleagram"], bank.cochleagram(clip))


def test_frame_features_follow_the_bank_and_equal_their_definition(arrays, clip):
    centres = plain_centres(3, 200, 4000)
    gains = middle_ear_gain(torch.tensor(centres)).numpy()[:, None]
    rectified = gains * np.abs([plain_gammatone(clip.numpy(), hz) for hz in centres])
    levels = signal.resample_poly(np.pad(rectified, ((0, 0), (0, 320))), 1, 160, axis=1)
    gf = np.abs(levels[:, : len(arrays["times_s"])]) ** (1 / 3)
    # The extractor first takes out the offset, which the lowest channels hear a little of.
    np.testing.assert_allclose(arrays["gf"], gf, atol=0.01 * gf.max())
    np.testing.assert_allclose(
        arrays["frame_gfcc"], fft.dct(arrays["gf"].numpy(), axis=0, norm="ortho"), atol=1e-5
    )
    np.testing.assert_allclose(arrays["center_hz_gf"], centres)


def test_a_padded_batch_gives_each_recordings_own_values(extractor, arrays, clip):
    batch = torch.stack([talker(0, 0.5), torch.cat([clip, torch.ones(8000 - len(clip))])])
    found, frames = extractor(batch, RATE, lengths=[8000, len(clip)]), len(arrays["times_s"])
    for name in EXTRACTED:
        assert_same(found[name][1, :, :frames], arrays[name])
        assert not found[name][1, :, frames:].any()


def test_gradients_are_finite_in_speech_silence_and_padding(extractor, clip):
    gapped = torch.cat([torch.zeros(2500), clip[:2000], torch.zeros(3000), clip[2000:2500]])
    batch = torch.stack([gapped, gapped.flip(0), 0 * gapped]).requires_grad_()
    pitch_hz = torch.tensor([[130.0], [0.0]]).expand(3, 2, 35)
    found = extractor(batch, 24_000, lengths=[8000, 6000, 8000], pitch_hz=pitch_hz)
    for name in EXTRACTED:
        weights = noise(*found[name].shape).float()
        (gradient,) = torch.autograd.grad(found[name], batch, weights, retain_graph=True)
        assert gradient.isfinite().all(), name
        assert gradient[0].any(), name


@pytest.mark.parametrize("stage", [autocorrelation, envelope, hair_cell, UnitGfcc()])
def test_a_stages_gradient_is_finite_and_right(stage):
    fading = torch.cat([noise(1, 700) * torch.logspace(0, -30, 700), torch.zeros(1, 600)], 1)
    fading = fading.float().requires_grad_()
    assert torch.autograd.grad(stage(fading).sum(), fading)[0].isfinite().all()
    wave, step = noise(1, 300).requires_grad_(), 1e-8 * noise(1, 300, seed=1)
    weights = noise(*stage(wave).shape, seed=2)
    (gradient,) = torch.autograd.grad(stage(wave), wave, weights)
    change = ((stage(wave + step) - stage(wave - step)) * weights).sum() / 2
    assert (gradient * step).sum().item() == pytest.approx(change.item(), rel=1e-3, abs=0)


def test_the_verb_writes_in_chunks_what_python_gives_whole(cochsep, tmp_path):
    names, wave = ["cochleagram", "pitch", "spectral_gfcc"], talker(0, 6.5)  # 4.7 s at this rate.
    soundfile.write(tmp_path / "a.wav", wave.numpy(), 22_050, "FLOAT")
    asked = f"features=[{','.join(names)}]"
    assert cochsep("features", "input=a.wav", "output=o", asked, "chunk_s=1", *KEYS).status == 0
    expected = FeatureExtractor(names, "cpu", bank=BANK)(wave, 22_050)
    with np.load(tmp_path / "o/a/features.npz") as found:
        assert set(found) == {*expected, "format_version", "model_id"}
        assert found["pitch"].shape == (3, 473, 18)
        for name, values in expected.items():
            assert_same(found[name], values)


def test_the_verb_shards_resumes_and_keeps_other_results(cochsep, tmp_path, clip):
    (tmp_path / "in").mkdir()
    for name in "ab":
        soundfile.write(tmp_path / f"in/{name}.flac", clip.numpy(), RATE)
    keys = ["input=in", "output=o", *KEYS]
    assert cochsep("features", *keys, "features=AMS", "shard=1", "shards=2").status == 0
    (tmp_path / "in/c.wav").write_text("no audio")
    outcome = cochsep("features", *keys, "features=[ams]")
    assert "Analysed 1 of 3" in outcome.out
    assert "1 already done; 1 failed" in outcome.out
    assert "features=['ams']" in cochsep("features", *keys, "features=gf").err
    assert "Choose another output" in cochsep("separate", "input=in", "output=o").err
    assert len(list(tmp_path.glob("o/*/*.npz"))) == 2


def test_frame_features_of_other_sizes_never_share_a_folder():
    def described(**keys):
        return FeatureExtractor("frame_gfcc", "cpu", **keys).engine.identity

    usual = {
        "features": ["frame_gfcc"],
        "bank": vars(BankSettings()),
        "versions": {"frame_gfcc": 1},
    }
    assert usual.items() <= described().items()
    assert described() not in (described(bank=BankSettings()), described(coefficients=13))


@pytest.mark.parametrize("names", [[], ["mfcc"], "learned"])
def test_an_unknown_feature_is_refused(names):
    with pytest.raises(CochsepError, match="features must be"):
        FeatureExtractor(names)


def test_pitch_on_another_time_grid_is_refused():
    with pytest.raises(ValueError, match=r"needs \(11,\) or \(2, 11\)"):
        pitch_features(noise(2, 1600), torch.zeros(2, 30))
