"""Score the output of ``cochsep separate task=talkers 'save=[audio,rttm]'`` against true turns.

``truth`` has an RTTM file for each recording's id, and each of its folders gets a row. The
diarization error rate is pyannote.metrics': missed, false and confused speech, as a share of all
speech. Overlaps count, and so does the time around each change of turn. Where a two-channel WAV
file of the two sources lies beside the turns, ``talker1`` and ``talker2`` are scored against it.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path

import soundfile
import torch
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.formats.audio import read_speech
from cochsep.scoring.metrics import best_order, si_snr_db

ERRORS = ("missed detection", "false alarm", "confusion")


def read_turns(path: Path) -> Annotation:
    """Read the turns of a file's one recording."""
    return next(iter(load_rttm(path).values())) if path.stat().st_size else Annotation()


def score(row: dict, truth: Path, output: Path) -> Counter:
    """Give what adds up over recordings."""
    true, folder = read_turns(truth / f"{row['id']}.rttm"), output / row["id"]
    tracks = torch.stack([read_speech(path) for path in sorted(folder.glob("talker?.wav"))])
    whole, trivial = Segment(0, tracks.shape[1] / SAMPLE_RATE), Annotation()
    trivial[whole] = "talker1"
    ours, baseline = (
        DiarizationErrorRate()(true, turns, uem=Timeline([whole]), detailed=True)
        for turns in (read_turns(folder / "turns.rttm"), trivial)
    )
    right, doubted = row["talkers"] == len(true.labels()), "count" in row["doubts"]
    sums = Counter({name: ours[name] for name in (*ERRORS, "total")})
    sums.update(recordings=1, right=int(right), trivial=sum(baseline[name] for name in ERRORS))
    sums["doubted right" if right else "doubted wrong"] = int(doubted)
    if (path := truth / f"{row['id']}.wav").exists():
        sources = torch.from_numpy(soundfile.read(path, dtype="float32")[0]).T
        after = si_snr_db(sources, best_order(sources, tracks[:2]))
        gain_db = float((after - si_snr_db(sources, sources.sum(0))).mean())
        sums.update(pairs=1, apart=int(gain_db >= 10))
    return sums


def summary(sums: Counter) -> str:
    """Describe a group of recordings."""
    count, right, total = sums["recordings"], sums["right"], sums["total"]
    parts = [f"counted rightly {right} of {count}"]
    if sums["pairs"]:
        parts.append(f"SI-SNRi of 10 dB in {sums['apart']} of {sums['pairs']}")
    if total:
        errors = ", ".join(f"{name} {sums[name] / total:.1%}" for name in ERRORS)
        parts.append(f"error {sum(sums[name] for name in ERRORS) / total:.1%} ({errors})")
        parts.append(f"one talker throughout {sums['trivial'] / total:.1%}")
    parts.append(f"doubted {sums['doubted wrong']} wrong and {sums['doubted right']} right counts")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    groups: dict[str, Counter] = defaultdict(Counter)
    for row in map(json.loads, (args.output / "results.jsonl").read_text().splitlines()):
        sums = score(row, args.truth, args.output)
        for group in (*Path(row["id"]).parts[:-1], "All"):
            groups[group].update(sums)
    for name, sums in sorted(groups.items()):
        print(f"{name}: {summary(sums)}")


if __name__ == "__main__":
    main()
