"""Link the recordings of a corpus that are clean enough to be a denoiser's targets.

    python experiments/choose_clean_speech.py CORPUS CHOSEN [--floor-db -35] [--most 10]

A denoiser learns to keep whatever its targets hold, their own noise too. A recording is chosen if
its quietest tenth lies below --floor-db, against its mean power. It is left out if that tenth is
silent: a noise gate hides the noise in the pauses alone.
"""

import argparse
import shutil
from pathlib import Path

from cochsep.corpora.corpus import file_of, read_corpus
from cochsep.formats.audio import read_speech
from cochsep.runtime.progress import progress

BLOCK_SAMPLES = 512
GATED_DB = -65.0
SHORTEST_BLOCKS = 47  # 1.5 s, so that single words are left out.


def floor_db(path: Path) -> float:
    """Give the level of a recording's quietest tenth, without any digital silence."""
    waveform = read_speech(path)
    if len(waveform) < SHORTEST_BLOCKS * BLOCK_SAMPLES:
        return 0.0
    power = waveform.unfold(0, BLOCK_SAMPLES, BLOCK_SAMPLES).var(1)
    power = power[power > 0]
    return float(10 * (power.quantile(0.1) / power.mean()).log10()) if len(power) else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("chosen", type=Path)
    parser.add_argument("--floor-db", type=float, default=-35.0)
    parser.add_argument("--most", type=int, default=10, help="recordings of each speaker")
    parser.add_argument("--skip", nargs="*", default=[], help="prefixes of speakers to leave out")
    keys = parser.parse_args()
    corpus, count = read_corpus([keys.corpus], least=1), 0
    speakers = [name for name in corpus if not name.startswith(tuple(keys.skip))]
    for speaker in progress(speakers, "Choosing"):
        paths = map(file_of, corpus[speaker])
        clean = (path for path in paths if GATED_DB < floor_db(path) < keys.floor_db)
        for _, path in zip(range(keys.most), clean, strict=False):
            link = keys.chosen / path.relative_to(keys.corpus)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
            count += 1
    for table in keys.corpus.glob("speakers.tsv") if count else ():
        shutil.copyfile(table, keys.chosen / table.name)
    print(f"Chose {count} recordings.")


if __name__ == "__main__":
    main()
