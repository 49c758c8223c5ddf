import pytest
import torch

from cochsep.auditory import band_levels, haircell
from cochsep.features.gfcc import UnitGfcc
from cochsep.runtime.compute import Compiled, large_empty, large_pad, product
from tests.signals import noise

STAGES = {
    "gfcc": (UnitGfcc(), band_levels._compiled_block),
    "hair cell": (haircell.hair_cell, haircell._compiled_steps),
}


@pytest.mark.parametrize("name", STAGES)
def test_compiled_steps_give_the_same_bits_at_any_length(name, monkeypatch, caplog):
    stage, step = STAGES[name]
    waves = [100 * noise(*shape).float() for shape in ((3, 700), (2, 2, 1234))]
    monkeypatch.setattr(step, "worth", float("inf"))
    plain = [stage(wave) for wave in waves]
    monkeypatch.setattr(step, "worth", 0)
    assert torch.equal(stage(waves[0]), plain[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(stage(waves[1]), plain[1])
    if "CppCompiler" in caplog.text:
        pytest.skip("needs a C++ compiler")
    assert step.wanted(waves[0])


def test_only_enough_float32_work_without_gradients_is_compiled():
    step, work = Compiled(torch.neg, worth=10), torch.ones(6)
    assert [step.wanted(work), step.wanted(work)] == [False, True]
    assert not step.wanted(work.double())
    assert not step.wanted(work.requires_grad_())


def test_the_plain_step_takes_over_without_a_compiler(monkeypatch):
    def broken(values):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    step, work = Compiled(torch.neg), torch.ones(3)
    assert step.wanted(work)
    assert step(work).tolist() == [-1, -1, -1]
    assert not step.wanted(work)


def test_large_tensors_are_ordinary_ones():
    values = torch.ones(2, 2**22, requires_grad=True)
    padded = large_pad(values, 3, 1)
    assert torch.equal(padded, torch.nn.functional.pad(values, (3, 1)))
    assert torch.autograd.grad(padded.sum(), values)[0].all()
    assert large_empty(values.double(), 5, 2**20).dtype == torch.float64


@pytest.mark.parametrize("view", [lambda m: m, lambda m: m.T.contiguous().T, lambda m: m[:, :40]])
def test_a_large_product_equals_float64s_for_any_layout_and_has_gradients(view):
    values, matrix = noise(2, 2048, 300).float()[..., :256], view(noise(256, 64).float())
    bias = torch.linspace(-1, 1, matrix.shape[1])
    expected = values.double() @ matrix.double() + bias
    # Sums of 256 products in float32.
    assert (product(values, matrix, bias) - expected).abs().max() < 1e-5 * expected.abs().max()
    product(values, matrix, bias.requires_grad_()).sum().backward()
    assert bias.grad.tolist() == [2 * 2048] * len(bias)
