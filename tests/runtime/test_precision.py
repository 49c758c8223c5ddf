"""A separator works inside another program, and leaves torch's settings as that had them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import torch

from cochsep import CochsepError, Separator
from cochsep.runtime.precision import exact_arithmetic
from cochsep.tasks import TASKS

BACKENDS = torch.backends
NEWER = [BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn, BACKENDS.mkldnn.matmul]
CPU, CUDA = torch.device("cpu"), torch.device("cuda")
RATE = 22_050  # So that resampling takes part.


def newer():
    return [backend.fp32_precision for backend in NEWER]


def older():
    """These raise while they disagree with the newer ones."""
    matmul = torch.get_float32_matmul_precision()
    return matmul, BACKENDS.cuda.matmul.allow_tf32, BACKENDS.cudnn.allow_tf32


@pytest.fixture(autouse=True)
def _settings_put_back():
    before = newer()
    yield
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")
    BACKENDS.cudnn.allow_tf32 = True
    for backend, precision in zip(NEWER, before, strict=True):
        backend.fp32_precision = precision


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
@pytest.mark.parametrize("devices", [(CUDA, CUDA), (CPU, CUDA), (CUDA, CPU), (CPU, CPU)])
def test_calls_that_overlap_keep_the_flags_exact_and_readable(precision, devices):
    torch.set_float32_matmul_precision(precision)
    before, first = (older(), newer()), ExitStack()
    first.enter_context(exact_arithmetic(devices[0]))
    with exact_arithmetic(devices[1]):
        first.close()  # As when the thread that began first also ends first.
        if devices[1] == CUDA:
            assert older() == ("highest", False, False)
            assert set(newer()[:3]) <= {"ieee", "none"}
        else:
            assert (newer()[3], older()[0] in (precision, "highest")) == ("ieee", True)
    assert (older(), newer()) == before


def test_a_host_that_uses_the_newer_flags_gets_them_back():
    BACKENDS.cuda.matmul.fp32_precision, BACKENDS.cudnn.rnn.fp32_precision = "tf32", "ieee"
    before = newer()
    with exact_arithmetic(CUDA):
        assert newer()[:3] == ["ieee"] * 3
    assert newer() == before


def test_what_the_host_chooses_meanwhile_stays():
    with exact_arithmetic(CUDA):
        torch.set_float32_matmul_precision("high")
        with exact_arithmetic(CUDA):
            assert older()[0] == "highest"
    assert older() == ("high", True, True)


@pytest.fixture(scope="module", params=list(TASKS))
def usual(request, speech):
    """A task, a waveform, and its sources under torch's own defaults."""
    separator, waveform = Separator.load(request.param, device="cpu"), speech[9000:19_000]
    return request.param, separator, waveform, separator(waveform, RATE).sources


def assert_close(found, expected, gain=1.0):
    """Allow for the few units that rounding tips over a threshold."""
    for name, source in expected.items():
        assert found[name].dtype == torch.float32
        assert (found[name] / gain - source).norm() <= 0.02 * source.norm()


def test_threads_get_what_one_gets(usual):
    _, separator, waveform, expected = usual
    torch.set_float32_matmul_precision("medium")
    before = older(), newer()
    with ThreadPoolExecutor(3) as threads:
        for result in threads.map(lambda _: separator(waveform, RATE), range(3)):
            assert_close(result.sources, expected)
    assert (older(), newer()) == before


def test_other_defaults_change_nothing(usual):
    task, _, waveform, expected = usual
    torch.set_default_dtype(torch.float64)
    with torch.device("meta"):
        result = Separator.load(task, device="cpu")(waveform.double().numpy(), RATE)
        assert (torch.ones(1).dtype, torch.ones(1).device.type) == (torch.float64, "meta")
    assert_close(result.sources, expected)


def test_a_default_of_half_precision_is_refused():
    torch.set_default_dtype(torch.bfloat16)
    with pytest.raises(CochsepError, match="set_default_dtype"):
        Separator.load(device="cpu")


def test_the_loudest_input_gives_the_same_sources(usual):
    _, separator, waveform, expected = usual
    gain = 2.0 ** (1e30 / waveform.abs().max()).log2().floor().item()
    assert_close(separator(waveform * gain, RATE).sources, expected, gain)


@pytest.mark.skipif(sys.platform != "linux", reason="It counts threads in /proc.")
def test_importing_starts_no_threads_which_a_forked_process_would_wait_for():
    script = (
        "import importlib, os, pkgutil, torch, cochsep\n"
        "for module in pkgutil.walk_packages(cochsep.__path__, 'cochsep.'):\n"
        "    if not module.name.endswith(('__main__', 'kernel')):\n"
        "        importlib.import_module(module.name)\n"
        "print(len(os.listdir('/proc/self/task')))"
    )
    threads = {"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4", "MKL_DYNAMIC": "false"}
    environment = os.environ | threads | {"OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"1\n"
