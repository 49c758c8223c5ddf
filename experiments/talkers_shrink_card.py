"""Drop the repeated audio fingerprints from a talkers model's card, before it is bundled.

Each round of training records all that it heard, which is largely what the rounds before it heard.
Every fingerprint stays in the earliest round that has it, so the model recognises the same
recordings, and keeps its id.
"""

import argparse
import base64
from pathlib import Path

from cochsep.store.atomic import write_json
from cochsep.store.model_folder import CARD, read_card

FINGERPRINT_BYTES = 32


def shrink(data: dict, seen: set[bytes]) -> None:
    """Change a card's ``data`` in place. Later models inherit only the networks' entries."""
    if "data" in data.get("base", {}):
        shrink(data["base"]["data"], seen)
    for stage in (stage for name, stage in data.items() if name.startswith("network")):
        for key in sorted(stage.keys() & {"marks", "noise_marks"}):
            whole = base64.b64decode(stage[key])
            starts = range(0, len(whole), FINGERPRINT_BYTES)
            marks = dict.fromkeys(whole[start : start + FINGERPRINT_BYTES] for start in starts)
            stage[key] = base64.b64encode(b"".join(m for m in marks if m not in seen)).decode()
            seen.update(marks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    folder = parser.parse_args().model
    card = read_card(folder)
    shrink(card["data"], set())
    write_json(folder / CARD, card)


if __name__ == "__main__":
    main()
