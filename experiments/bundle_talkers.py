"""Bundle a trained talkers model, in as little space as it needs.

    python experiments/bundle_talkers.py runs/talkers

Its card lists the audio fingerprints of each training that it went through, and those trainings
shared most of their recordings. Each one of speech is kept once. The pitch network goes back to
half precision, in which its training left it.
"""

import argparse
import base64
from pathlib import Path

from cochsep.learning.lineage import levels_of
from cochsep.network.layers import halved
from cochsep.store.model_folder import PRETRAINED, write_model
from cochsep.tasks.stored import find_model

FINGERPRINT_BYTES = 32
WRITTEN_ANEW = ("id", "settings", "sha256")


def drop_repeats(stages: list[dict]) -> None:
    """Keep each fingerprint in the first stage that has it."""
    seen: set[bytes] = set()
    for stage in (stage for stage in stages if stage.get("marks")):
        packed, size = base64.b64decode(stage["marks"]), FINGERPRINT_BYTES
        own = [packed[start : start + size] for start in range(0, len(packed), size)]
        stage["marks"] = base64.b64encode(b"".join(one for one in own if one not in seen)).decode()
        seen.update(own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--into", type=Path, default=PRETRAINED / "talkers")
    args = parser.parse_args()

    settings, model = find_model("talkers", None, args.model)
    record = {key: value for key, value in model.card.items() if key not in WRITTEN_ANEW}
    # A model that goes on from this one takes over all of these stages together.
    stages = [
        stage
        for data in reversed([*levels_of(record["data"])])
        for name, stage in data.items()
        if name.startswith("network")
    ]
    drop_repeats(stages)
    write_model(
        args.into, settings, model.parts | {"network": halved(model.parts["network"])}, record
    )


if __name__ == "__main__":
    main()
