"""The Triton kernels: in its interpreter, compiled for an H100, and on a GPU if there is one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from unittest.mock import patch

import pytest
import torch

from cochsep.runtime.compute import Fused
from experiments.gpu_check.kernel_cases import KERNEL_CASES, kernel_errors
from tests.signals import noise

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def check_against_torch(device):
    errors = dict(kernel_errors(device))
    assert set(errors) == set(KERNEL_CASES)
    assert max(errors.values()) <= 1, errors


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


def compiled_for_an_h100(name):
    """Compile what a case launches on a GPU, with the arguments and options of those launches."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    target, compiled = GPUTarget("cuda", 90, 32), []
    backend = make_backend(target)

    def run(kernel, *arguments, grid, warmup, **keywords):
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        options, *source = kernel._pack_args(backend, keywords, *bind(*arguments, **keywords))
        compiled.append(triton.compile(ASTSource(kernel, *source), target, vars(options)))

    with patch.object(triton.JITFunction, "run", run):
        for fused, arguments in KERNEL_CASES[name](full_size=True):
            fused.launch(*arguments)
    return compiled


@needs_triton
@pytest.mark.parametrize("name", KERNEL_CASES)
def test_kernels_compile_for_an_h100(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernels = compiled_for_an_h100(name)
    assert kernels
    for kernel in kernels:
        assert "sm_90" in kernel.asm["ptx"]
        assert kernel.metadata.shared <= 64 * 1024  # Which every GPU since 2018 has.


@pytest.mark.parametrize("batched", [0, 1])
@pytest.mark.parametrize(
    ("kernel", "kept"), [("torch.neg", True), ("torch.abs", False), ("no.such", False)]
)
def test_a_kernel_that_fails_or_disagrees_gives_way_to_torch(kernel, kept, batched, monkeypatch):
    monkeypatch.setattr(Fused, "suits", staticmethod(lambda tensor: True))
    sizes, values = [], 1e-8 * noise(500).float()
    fused = Fused(lambda x: sizes.append(len(x)) or -x, kernel, batched)
    assert all(torch.equal(fused(values), -values) for _ in range(3))
    if kept:
        assert sizes == [16 if batched else 500]
    else:
        assert sizes[-3:] == [500] * 3
