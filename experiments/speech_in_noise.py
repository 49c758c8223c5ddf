"""Score the denoiser's ``speech.wav`` beside its input: in noise, in rooms, and with no noise.

The rows for noise are on the mixtures of ``cochsep mix task=stops corpus=DATA/phones/test
noise=DATA/noise/test``. Those for rooms play the same speech, and restaurant babble, through
``DATA/rooms/test``; the reference keeps its echoes. PESQ is the wideband kind.

With ``--recogniser``, wav2vec 2.0 reads the input and the output, and its reading of the reference
counts as right. This script needs ``pip install ".[experiments]"``.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

from pesq import pesq
from rich import print as show
from rich.table import Table
from torch import Tensor
from wav2vec import load_reader

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.noises import read_noises
from cochsep.corpora.noisy import plan_noisy, read_labelled_corpus
from cochsep.corpora.rooms import read_rooms
from cochsep.scoring.metrics import si_snr_db, stoi
from cochsep.settings import NoisyMixingSettings

MEASURES: dict[str, Callable[[Tensor, Tensor], float]] = {
    "SI-SNR": lambda speech, signal: float(si_snr_db(speech, signal)),
    "STOI": stoi,
    "PESQ": lambda speech, signal: pesq(SAMPLE_RATE, speech.numpy(), signal.numpy(), "wb"),
}

Condition = tuple[str, list[Tensor], list[Tensor]]
"""A name, the references and the inputs."""


def conditions(data: Path) -> Iterator[Condition]:
    """Make each row's recordings."""
    utterances = read_labelled_corpus([data / "phones" / "test"])
    noises, mixing = read_noises(data / "noise" / "test"), NoisyMixingSettings()
    rooms = list(read_rooms(data / "rooms" / "test", CorpusCheck()).values())
    sets = {
        "noise": plan_noisy(utterances, noises, mixing, 0),
        "room and babble": plan_noisy(utterances, {"bar": noises["bar.flac"]}, mixing, 0, rooms),
    }
    for name, plans in sets.items():
        for snr_db in mixing.snr_db:
            mixtures = [plan.load() for plan in plans if plan.snr_db == snr_db]
            speech = [mixture.sources[0] for mixture in mixtures]
            yield f"{name}, {snr_db:g} dB", speech, [mixture.waveform for mixture in mixtures]
        yield "no noise" if name == "noise" else "room alone", speech, speech


def compare(measure: Callable, speech: Sequence[Tensor], *signals: Sequence[Tensor]) -> dict:
    """Give the input's and the output's mean, and the share of recordings that got worse."""
    before, after = (list(map(measure, speech, some)) for some in signals)
    worse = fmean(ours < theirs for theirs, ours in zip(before, after, strict=True))
    return {"input": fmean(before), "output": fmean(after), "worse": worse}


def word_errors(
    read: Callable[[Tensor], str], texts: list[str], *signals: Sequence[Tensor]
) -> dict:
    """Give the same for the word error rate, in per cent of all words."""
    from jiwer import wer

    before, after = (list(map(read, some)) for some in signals)
    worse = fmean(wer(t, b) > wer(t, a) for t, a, b in zip(texts, before, after, strict=True))
    return {"input": 100 * wer(texts, before), "output": 100 * wer(texts, after), "worse": worse}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path, help="a JSON file")
    parser.add_argument("--model", type=Path, help="in place of the bundled one")
    parser.add_argument("--recogniser", action="store_true", help="for the rows without a room")
    args = parser.parse_args()

    separator = Separator.load("speech", model=args.model, device="cpu")
    read, texts, rows = load_reader() if args.recogniser else None, [], {}
    for name, speech, inputs in conditions(args.data):
        outputs = [result.sources["speech"] for result in separator.each(inputs, SAMPLE_RATE)]
        rows[name] = {key: compare(one, speech, inputs, outputs) for key, one in MEASURES.items()}
        if read and "room" not in name:
            texts = texts or list(map(read, speech))
            rows[name]["WER"] = word_errors(read, texts, inputs, outputs)
        args.output.write_text(json.dumps({"model": separator.card["id"], "rows": rows}, indent=1))
    columns = list(next(iter(rows.values())))
    table = Table("Condition", *columns, caption="input -> output (share of recordings made worse)")
    cell = "{input:.4g} -> {output:.4g} ({worse:.0%})".format_map
    for name, row in rows.items():
        table.add_row(name, *(cell(row[key]) if key in row else "" for key in columns))
    show(table)


if __name__ == "__main__":
    main()
