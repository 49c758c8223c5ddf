"""Link the recordings that the voice network learns from, and name each speaker's corpus.

    python experiments/choose_voices.py speech/large voices

The speakers' folders start with their corpus: cv- for Common Voice, gsc- and asc- for spoken
commands, and a number for LibriSpeech. Training compares people within one corpus, since language
and microphone would tell the others apart.
"""

import argparse
import re
from pathlib import Path

MOST_RECORDINGS = {"cv": 16, "gsc": 8, "asc": 24, "librispeech": 48}
FEWEST_COMMANDS = 5  # A command is one word.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("chosen", type=Path)
    args = parser.parse_args()
    rows = ["speaker\tcorpus\n"]
    for speaker in sorted(args.corpus.glob("*/")):
        corpus, paths = (
            re.split(r"[-\d]", speaker.name)[0] or "librispeech",
            sorted(speaker.iterdir()),
        )
        if corpus == "gsc" and len(paths) < FEWEST_COMMANDS:
            continue
        most = MOST_RECORDINGS[corpus]
        (args.chosen / speaker.name).mkdir(parents=True)
        for path in {paths[place * len(paths) // most] for place in range(most)}:
            (args.chosen / speaker.name / path.name).symlink_to(path.resolve())
        rows.append(f"{speaker.name}\t{corpus}\n")
    (args.chosen / "speakers.tsv").write_text("".join(rows))


if __name__ == "__main__":
    main()
