"""Score who speaks when, on recordings that have an RTTM file of true turns beside them.

The score is pyannote.metrics' diarization error rate: missed, false and confused speech, as a share
of all speech. Overlaps count, and so does the time around each change of turn.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.corpus import audio_files
from cochsep.formats.audio import read_speech


def read_turns(path: Path) -> Annotation:
    """Read the turns of a file's one recording."""
    return next(iter(load_rttm(path).values()), Annotation())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    systems = {
        "cochsep": Separator.load("talkers", args.model),
        "with talkers=2": Separator.load("talkers", args.model, talkers=2),
    }
    rates = {name: DiarizationErrorRate() for name in (*systems, "one talker throughout")}
    for path in audio_files(args.conversations):
        waveform, truth = read_speech(path), read_turns(path.with_suffix(".rttm"))
        whole, trivial = Segment(0, len(waveform) / SAMPLE_RATE), Annotation()
        trivial[whole] = "talker1"
        rates["one talker throughout"](truth, trivial, uem=Timeline([whole]))
        for name, separator in systems.items():
            result = separator(waveform, SAMPLE_RATE)
            with TemporaryDirectory() as folder:
                rate = rates[name](
                    truth, read_turns(*result.save(folder, "rttm")), uem=Timeline([whole])
                )
            doubts = [doubt for doubt, held in result.doubts.items() if held]
            print(f"{path.name}, {name}: {rate:.1%}; {int(result.talkers)} found; doubts {doubts}")
    for name, rate in rates.items():
        parts = (
            f"{part} {rate[part] / rate['total']:.1%}"
            for part in ("missed detection", "false alarm", "confusion")
        )
        print(f"All, {name}: {abs(rate):.1%} ({', '.join(parts)})")


if __name__ == "__main__":
    main()
