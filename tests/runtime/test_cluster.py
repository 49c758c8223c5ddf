"""What a job needs on a shared machine: signals, containers, torchrun and several GPUs."""

import fcntl
import multiprocessing
import os
import signal
import subprocess
import sys
from threading import Timer
from types import SimpleNamespace

import pytest
import torch

from cochsep.errors import CochsepError, ConfigError
from cochsep.runtime import distributed, prefetch
from cochsep.runtime.precision import compiled_repeatably
from cochsep.store import locks
from tests.conftest import PATIENCE_S

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(prefetch, "worker_count", lambda device: 3)
    return lambda function, items: prefetch.in_workers(function, items, CPU)


def test_batches_arrive_in_order_and_not_through_shared_memory(in_workers):
    batches = list(in_workers(lambda n: (torch.full((300_000,), n), os.getpid()), range(8)))
    assert [batch.unique().tolist() for batch, _ in batches] == [[n] for n in range(8)]
    assert not any(batch.is_shared() for batch, _ in batches)
    assert len({pid for _, pid in batches} - {os.getpid()}) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_worker_outlives_the_signals_of_preemption(in_workers, number):
    assert list(in_workers(lambda n: signal.raise_signal(number) or n, range(4))) == [0, 1, 2, 3]


def test_a_worker_that_is_killed_is_reported(in_workers):
    with pytest.raises(CochsepError, match="worker process was killed"):
        list(in_workers(lambda n: signal.raise_signal(signal.SIGKILL), [0]))


def test_workers_end_when_no_more_is_wanted(in_workers):
    before = set(multiprocessing.active_children())  # Those of earlier tests may end meanwhile.
    batches = in_workers(lambda n: torch.zeros(300_000), range(100))
    next(batches)
    batches.close()
    assert set(multiprocessing.active_children()) <= before


def test_the_commands_threads_sleep_and_it_exits_with_workers_at_work():
    """A pre-empted job exits from a signal's handler, in the middle of its batches."""
    code = """if True:
        import sys
        from cochsep.cli.main import main
        sys.argv[1:] = ["--version"]
        main()
        import torch
        from cochsep.runtime import prefetch
        prefetch.worker_count = lambda device: 2
        batches = prefetch.in_workers(torch.zeros, [300_000] * 100, torch.device("cpu"))
        next(batches)
        sys.exit(3)"""
    environment = {k: v for k, v in os.environ.items() if k != "OMP_WAIT_POLICY"}
    environment["OMP_DISPLAY_ENV"] = "verbose"
    command = [sys.executable, "-c", code]
    ended = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert ended.returncode == 3, ended.stderr
    assert "GOMP_SPINCOUNT = '0'" in ended.stderr or sys.platform != "linux"


@pytest.mark.parametrize(("under_torchrun", "workers"), [(True, 7), (False, 1)])
def test_torchrun_leaves_each_gpu_its_share_of_the_cores(monkeypatch, under_torchrun, workers):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 32)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    if under_torchrun:
        monkeypatch.setenv("TORCHELASTIC_RUN_ID", "a")
    assert prefetch.worker_count(CUDA) == workers


def test_each_process_of_a_node_takes_another_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(distributed, "resolve_device", str)
    for name, value in (
        ("LOCAL_RANK", "1"),
        ("LOCAL_WORLD_SIZE", "2"),
        ("TORCHELASTIC_RUN_ID", "a"),
    ):
        monkeypatch.setenv(name, value)
    assert distributed._own_device("auto") == "cuda:1"
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(ConfigError, match="3 processes need a GPU each"):
        distributed._own_device("auto")


@pytest.mark.skipif(sys.platform != "linux", reason="It lists threads in /proc.")
def test_no_thread_of_the_process_group_is_left_to_abort_python_as_it_exits():
    """One process stands for several, since the group's threads are the same."""
    code = """if True:
        import pathlib, torch, torch.distributed as dist
        from cochsep.runtime import distributed
        def threads():
            names = pathlib.Path("/proc/self/task").glob("*/comm")
            return sum("gloo" in name.read_text() for name in names)
        start, distributed.size = dist.init_process_group, lambda: 2
        dist.init_process_group = lambda name, **_: start(
            name, store=dist.HashStore(), rank=0, world_size=1
        )
        with distributed.joined("cpu"):
            distributed.synchronised(torch.nn.Linear(2, 2))(torch.ones(2)).sum().backward()
            print(threads() > 0)
        print(threads())"""
    environment = os.environ | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-W", "error::FutureWarning:cochsep.runtime.distributed", "-c", code]
    assert subprocess.check_output(command, env=environment, text=True).split() == ["True", "0"]


def test_compiling_chooses_no_kernel_by_its_timing():
    """Torch refuses an option that it does not know. Nothing is compiled before the first call."""
    assert compiled_repeatably(torch.sin).get_compiler_config()["deterministic"] is True


def test_windows_locks_keep_jobs_apart_and_are_waited_for(tmp_path, monkeypatch):
    """A stand-in for msvcrt: as there, a lock belongs to an open file and not to a process."""

    def locking(descriptor, mode, size):
        try:
            fcntl.flock(descriptor, mode)
        except BlockingIOError:
            raise PermissionError(13, "Permission denied") from None

    stand_in = SimpleNamespace(locking=locking, LK_NBLCK=fcntl.LOCK_EX | fcntl.LOCK_NB)
    monkeypatch.setitem(sys.modules, "msvcrt", stand_in)
    monkeypatch.setattr(locks, "sys", SimpleNamespace(platform="win32"))
    first, events = locks.locked(tmp_path / "lock"), []
    assert first.__enter__()
    with locks.locked(tmp_path / "lock", wait=False) as free:
        assert not free
    Timer(0.2, lambda: (events.append("released"), first.__exit__(None, None, None))).start()
    with locks.locked(tmp_path / "lock"):
        assert events == ["released"]
