"""Bundle a trained denoiser, and give the bundled stops model its refiner.

    python experiments/bundle_denoiser.py runs/speech

The two models share their auditory network and their refiner, and each file is kept once. The
stops model keeps its threshold. Its development scores were those of another refiner, so its new
card has none.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cochsep.learning.lineage import joined, stages_named
from cochsep.store.model_folder import CARD, PRETRAINED, write_model
from cochsep.tasks.stored import find_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--into", type=Path, default=PRETRAINED, help="the bundled models' folder")
    args = parser.parse_args()

    own, speech = find_model("speech", None, args.model)
    settings, stops = find_model("stops", None, None)
    if speech.card["sha256"]["network"] != stops.card["sha256"]["network"]:
        parser.error("its auditory network is not the stops model's")
    settings = replace(settings, removes_rumble=True, least_gain=own.least_gain)
    heard = joined(stages_named(speech, "network", "refiner"), stages_named(stops, "detector"))
    record = {"fitted": stops.card["fitted"], "scores": None}
    record["data"] = heard | {"development": stops.card["data"]["development"]}
    with TemporaryDirectory() as scratch:
        parts = stops.parts | {"refiner": speech.parts["refiner"]}
        write_model(Path(scratch), settings, parts, record)
        files = {
            "stops": [Path(scratch, name) for name in (CARD, "detector.safetensors")],
            "speech": [args.model / name for name in (CARD, "refiner.safetensors")],
        }
        files["stops"].append(Path(scratch, "network.safetensors"))
        for task, paths in files.items():
            shutil.rmtree(args.into / task, ignore_errors=True)
            (args.into / task).mkdir(parents=True)
            for path in paths:
                shutil.copyfile(path, args.into / task / path.name)


if __name__ == "__main__":
    main()
