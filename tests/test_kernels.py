"""The Triton kernels: in its interpreter, compiled for an H100, and on a GPU if there is one."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from cochsep.pitch.viterbi import best_path
from cochsep.runtime.compute import Fused
from tests.signals import noise

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def check_against_torch(device):
    from cochsep.pitch import viterbi_kernel as viterbi

    changes = torch.tensor([[0.6, 0.4, 0.0], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]]).log()
    counts = set()
    for bins in (3, 4) if device == "cpu" else (3, 6, 64):
        two, moves = noise(2, 12, bins, bins, seed=1), -noise(2, 11, bins, bins, seed=2).abs()
        moves[moves < -1.5] = -torch.inf
        scores = (4 * noise(2, 12, seed=3) + 2, 3 * noise(2, 12, bins, seed=4), two + two.mT)
        arguments = [part.float().to(device) for part in (*scores, moves, changes)]
        expected = best_path.plain(*arguments).sort(-1).values
        assert torch.equal(viterbi.best_path(*arguments).sort(-1).values, expected)
        counts |= set((expected < bins).sum(-1).flatten().tolist())
    assert counts == {0, 1, 2}


@needs_triton
def test_kernels_equal_torch_in_the_interpreter():
    # Triton chooses its interpreter when it is first imported.
    code = "from tests.test_kernels import *; check_against_torch('cpu')"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@needs_triton
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_equal_torch_on_a_gpu():
    check_against_torch("cuda")


@needs_triton
@pytest.mark.parametrize("bins", [6, 64])
def test_kernels_compile_for_an_h100(bins, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    import triton
    from triton.backends.compiler import GPUTarget

    from cochsep.pitch import viterbi_kernel as viterbi

    kernel, constants = viterbi._kernel, {"frames": 80, "bins": bins, "width": max(8, bins)}
    types = {"rows": "i32", "path": "*i64"} | dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    assert "sm_90" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]


@pytest.mark.parametrize(
    ("kernel", "kept"), [("torch.neg", True), ("torch.abs", False), ("no.such", False)]
)
def test_a_kernel_that_fails_or_disagrees_gives_way_to_torch(kernel, kept, monkeypatch):
    monkeypatch.setattr(Fused, "suits", staticmethod(lambda tensor: True))
    calls, values = [], 1e-3 * noise(50).float()
    fused = Fused(lambda x: calls.append(x) or -x, kernel)
    assert all(torch.equal(fused(values), -values) for _ in range(3))
    assert len(calls) == (1 if kept else 3)
