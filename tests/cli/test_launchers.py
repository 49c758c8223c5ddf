"""The presets, with real processes and a real scheduler."""

import os
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from cochsep.sweeps.jobs import read_jobs
from cochsep.sweeps.shared_node import SharedNode
from tests.cli.sweeps import TINY, WATCHED, held, read_json, read_report, started, wait_for, written
from tests.conftest import PATIENCE_S

OUTPUT = "~it's a, b=[é]"


def test_a_job_takes_a_free_gpu_and_its_share_of_the_cores(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "16")

    def share(jobs):
        with SharedNode(["4", "7"], 16, jobs, tmp_path, os.getpid()).share() as variables:
            return variables["CUDA_VISIBLE_DEVICES"], variables["OMP_NUM_THREADS"]

    with held(tmp_path / "0"):
        assert share(2) == ("7", "8")
        with held(tmp_path / "1"):
            assert share(3) == ("4", "5")
    assert share(-1) == ("4", "1")


def test_joblib_outlives_a_job_that_is_killed(cochsep, corpus):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    keys = ["train", "-m", f"corpus={corpus}", *TINY, *WATCHED, "+features.custom.w.name=a,b"]
    keys += [f"output={OUTPUT}", "cache=cache", "device=cpu"]
    Path("a.die").touch()
    with started(*keys, "launcher=joblib", "launcher.n_jobs=2", OMP_NUM_THREADS="999") as process:
        log = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 1
    assert "1 failed, 1 finished" in log
    assert "Its process was killed" in log
    assert int(Path("b.env").read_text().split()[0]) <= max(1, os.cpu_count() // 2)
    before = written(OUTPUT)
    assert "2 finished" in cochsep(*keys).out
    assert before.items() < written(OUTPUT).items()


def living(session):
    """List the processes of a session that still run."""
    listed = subprocess.run(["ps", "-o", "stat=,args=", "-s", str(session)], capture_output=True)
    return [line for line in listed.stdout.splitlines() if not line.startswith(b"Z")]


def test_a_terminated_sweep_leaves_nothing_behind_and_does_only_the_rest(cochsep, corpus, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    keys = ["train", "-m", f"corpus={corpus}", *TINY, *WATCHED, "+features.custom.w.name=a,b"]
    keys += ["output=grid", "cache=null", "device=cpu"]
    Path("b.stall").touch()
    Path("temporary").mkdir()
    temporary = tmp_path / "temporary"
    with started(*keys, "launcher=joblib", "launcher.n_jobs=2", TMPDIR=str(temporary)) as process:
        wait_for("b.stalled", process)
        wait_for(lambda: "finished" in [job["status"] for job in read_jobs(Path("grid"))], process)
        assert list(temporary.iterdir())
        process.terminate()
        assert process.wait(PATIENCE_S) == 143
        deadline = time.monotonic() + PATIENCE_S
        while living(process.pid) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert living(process.pid) == []
    assert list(temporary.iterdir()) == []

    before = written("grid")
    assert "It was killed" in cochsep("report", "input=grid").out
    assert [row["status"] for row in read_report("grid")] == ["finished", "baseline", "unfinished"]
    assert "2 finished" in cochsep(*keys).out
    assert len(before) == 1
    assert before.items() < written("grid").items()
    first, second = (read_json("grid", name, "model.json") for name in written("grid"))
    assert (first["sha256"], first["scores"]) == (second["sha256"], second["scores"])


def test_a_submitit_sweep_waits_for_the_jobs_after_one_that_was_killed(cochsep, monkeypatch):
    """The scheduler is a stand-in that runs each job only when its result is asked for."""
    submitit = pytest.importorskip("submitit")
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    waiting, ran = {}, []

    def submit(executor, launcher, *columns):
        waiting.update(enumerate(zip(*columns, strict=True)))
        waiting["launcher"] = launcher
        return [submitit.Job(Path("logs/%j"), str(n)) for n in range(len(columns[0]))]

    def results(job):
        if job.job_id == "0":
            raise submitit.core.utils.UncompletedJobError
        return [waiting["launcher"](*waiting[int(job.job_id)])]

    monkeypatch.setattr(submitit.AutoExecutor, "map_array", submit)
    monkeypatch.setattr(submitit.Job, "results", results)
    monkeypatch.setattr(submitit, "JobEnvironment", lambda: submitit.Job(Path("logs/%j"), "1"))
    monkeypatch.setattr("cochsep.cli.mix.run", lambda keys, data: ran.append(data.seed))
    outcome = cochsep(
        "mix", "-m", "hydra/launcher=submitit_local", "corpus=c", "seed=1,2", "output=o"
    )
    assert (outcome.status, ran) == (1, [2])
    assert "Job 0 was killed" in outcome.err


@pytest.fixture
def slurm_request(cochsep, monkeypatch):
    """Give what the preset asks a stand-in for Slurm for, or else the command's complaint."""
    submitit = pytest.importorskip("submitit")
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    asked = {}
    executor = SimpleNamespace(update_parameters=asked.update, map_array=lambda *_: [])
    monkeypatch.setattr(submitit, "AutoExecutor", lambda **_: executor)
    monkeypatch.setattr("shutil.which", lambda name: name)
    return lambda *keys: cochsep("train", "-m", "launcher=slurm", "output=o", *keys).err or asked


@pytest.mark.parametrize(("keys", "delay_s"), [([], 600), (["launcher.timeout_min=20"], 300)])
def test_slurm_warns_of_the_limit_before_a_long_fit_could_miss_it(slurm_request, keys, delay_s):
    assert slurm_request(*keys)["slurm_signal_delay_s"] == delay_s


@pytest.mark.parametrize(
    ("keys", "booked"),
    [
        ("", ("gpu:1", 8, 16)),
        ("device=cpu", (None, 4, 16)),
        ("launcher.tasks_per_node=4 launcher.nodes=2", ("gpu:4", 8, 64)),
        ("launcher.tasks_per_node=4 launcher.gpus_per_node=4", (None, 8, 64)),
        ("launcher.gpus_per_task=1 launcher.mem_per_cpu=2G", (None, 8, None)),
    ],
)
def test_slurm_is_asked_once_for_each_tasks_gpu_and_memory(slurm_request, keys, booked):
    asked = slurm_request(*keys.split())
    assert (asked["slurm_gres"], asked["cpus_per_task"], asked["mem_gb"]) == booked


def test_fewer_gpus_than_tasks_are_refused_before_the_job_is_queued(slurm_request):
    keys = "launcher.tasks_per_node=4", "launcher.gpus_per_node=2"
    assert "needs a GPU for each task" in slurm_request(*keys)


@pytest.fixture
def slurm(monkeypatch):
    """The private Slurm of ``.ci/slurm``. No test ever submits to a cluster that it finds."""
    if "COCHSEP_SLURM_CONF" not in os.environ:
        pytest.skip("COCHSEP_SLURM_CONF does not name the slurm.conf of `.ci/slurm start`")
    monkeypatch.setenv("SLURM_CONF", os.environ["COCHSEP_SLURM_CONF"])
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_slurm_gives_each_job_a_gpu_and_requeues_one_that_is_preempted(cochsep, corpus, slurm):
    keys = ["train", "-m", f"corpus={corpus}", *TINY, *WATCHED, "+features.custom.w.name=a,b"]
    keys += [f"output={OUTPUT}", "cache=cache", "launcher=slurm", "launcher.cpus_per_task=1"]
    keys += ["launcher.gres=gpu:1", "device=cpu"]  # Its GPUs are make-believe.
    Path("b.stall").touch()
    with started(*keys) as process:
        wait_for("b.stalled", process)
        urgent = ["sbatch", "--partition=urgent", "--exclusive", "--gres=gpu:2", "--wrap=true"]
        subprocess.run(urgent, check=True, capture_output=True)
        log = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0, log
    assert len(written(OUTPUT)) == 2
    threads, gpu, restarts = Path("b.env").read_text().split()
    assert (threads, gpu.isdecimal(), restarts) == ("1", True, "1")


def test_two_slurm_tasks_get_two_gpus_and_stop_if_they_cannot_use_them(cochsep, corpus, slurm):
    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    keys = ["train", "-m", f"corpus={corpus}", *TINY, "output=o", "launcher=slurm"]
    keys += ["launcher.tasks_per_node=2", 'launcher.setup=["printenv SLURM_JOB_GPUS > gpus"]']
    with started(*keys, "launcher.cpus_per_task=1") as process:
        log = process.communicate(timeout=PATIENCE_S)[0]
    assert (process.returncode, Path("gpus").read_text()) == (1, "0,1\n")
    assert "cannot use this job's GPU" in log


def test_two_slurm_tasks_train_one_network(cochsep, corpus, slurm):
    with socket.create_server(("127.0.0.1", 0)) as free:
        on_loopback = {"MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    keys = ["train", "-m", "task=talkers", f"corpus={corpus}", "output=o", "device=cpu"]
    keys += ["network.adaptation_steps=2", "network.batch_size=2", "mixing.count=1"]
    keys += ["launcher=slurm", "launcher.cpus_per_task=1", "launcher.tasks_per_node=2"]
    with started(*keys, **on_loopback) as process:
        log = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0, log
    (run,) = Path("o").glob("*/run.json")
    assert read_json(run)["processes"] == 2
