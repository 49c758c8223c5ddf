import csv
import json
import subprocess
import sys
from pathlib import Path

from cochsep.store.files import read_tensors
from cochsep.store.model_folder import bundled


def test_two_processes_write_one_model(cochsep, corpus):
    keys = ["train", "task=talkers", f"corpus={corpus}", "output=model", "device=cpu"]
    keys += ["network.adaptation_steps=2", "network.batch_size=2", "mixing.count=1"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launch, "--local-addr=127.0.0.1", "-m", "cochsep", *keys]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert out.count("Wrote model") == 1
    assert json.loads(Path("model/run.json").read_bytes())["processes"] == 2
    before, after = (
        read_tensors(f / "grouping.safetensors") for f in (bundled("talkers"), Path("model"))
    )
    first, *_, last = csv.DictReader(Path("model/training/network.csv").read_text().splitlines())
    assert first["development_loss"] != last["development_loss"]
    assert before["solo_bias"].equal(after["solo_bias"]) == (first["kept"] == "1")
    assert "Already trained" in cochsep(*keys).out
