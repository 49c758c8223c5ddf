"""Model-label the stop releases of unlabelled speech, as TIMIT-style ``.phn`` files.

pocketsphinx (``pip install pocketsphinx``) recognises each recording and aligns its phones. Its
stop segments hold the closure too, and many have no release, so each is searched for a burst: an
abrupt rise, across the bands above 700 Hz, out of a quiet closure. No transcript is needed,
and no constant here was fitted to TIMIT.

With ``--wav2vec``, wav2vec 2.0 reads the words and pocketsphinx only aligns them. That is
quicker, but a short silence at a recording's edge may be counted to the phone beside it.
"""

import argparse
import json
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from pocketsphinx import Decoder
from wav2vec import load_reader

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, hop_sums
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.resampling import to_analysis_rate
from cochsep.corpora.corpus import audio_files, utterance_name
from cochsep.formats.audio import read_audio
from cochsep.formats.labels import STOPS
from cochsep.runtime.progress import progress

MS = 16  # Samples.
BANK = GammatoneBank(16, 700, 7000)
MIN_RISE_DB = 7.0
MIN_CLOSURE_DEPTH_DB = 12.0

Segment = tuple[int, int, str]


def recogniser() -> Decoder:
    """Load the English model that comes with pocketsphinx."""
    return Decoder(samprate=16_000, bestpath=False, loglevel="FATAL")


@cache
def vocabulary(dictionary: str, initial: str) -> list[str]:
    """List the words of a pronouncing dictionary that start with a letter."""
    lines = Path(dictionary).read_text().splitlines()
    return [line.split()[0] for line in lines if line[0] == initial and "(" not in line]


def known_words(decoder: Decoder, text: str) -> str:
    """Replace each word that the dictionary lacks by the one that is spelled most like it."""

    def nearest(word: str) -> list[str]:
        return get_close_matches(word, vocabulary(decoder.config["dict"], word[0]), 1)

    words = (
        [word] if decoder.lookup_word(word) else nearest(word) for word in text.lower().split()
    )
    return " ".join(word for found in words for word in found)


def align(decoder: Decoder, waveform: torch.Tensor, text: str | None = None) -> list[Segment]:
    """Give the phones, in samples, or nothing if the recogniser fails."""
    samples = (waveform / waveform.abs().max() * 20_000).short().numpy().tobytes()

    def decode() -> None:
        decoder.start_utt()
        decoder.process_raw(samples, full_utt=True)
        decoder.end_utt()

    try:
        if text is None:
            decoder.activate_search()
        else:
            decoder.set_align_text(text)
        decode()
        decoder.set_alignment()
        decode()
    except RuntimeError:
        return []
    # Its frame m starts at 10 m ms and is 25.6 ms long, so a boundary lies 8 ms later.
    return [
        (
            p.start * HOP_SAMPLES + 8 * MS,
            (p.start + p.duration) * HOP_SAMPLES + 8 * MS,
            p.name.lower(),
        )
        for p in decoder.get_alignment().phones()
    ]


def burst_evidence(waveform: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Give, per millisecond, the rise in dB and how far the closure lies below nearby speech."""
    power = hop_sums(BANK(waveform).square(), MS)
    power = power + 1e-6 * power.mean()
    after = F.avg_pool1d(F.pad(power, (0, 4), "replicate"), 5, 1)
    before = F.avg_pool1d(F.pad(power, (16, 0), "replicate"), 15, 1)[:, :-2]
    rise_db = (10 * (after / before).log10()).topk(10, 0).values.mean(0)
    nearby = F.max_pool1d(before.sum(0, keepdim=True), 301, 1, 150)[0]
    return rise_db, 10 * (nearby / before.sum(0)).log10()


def split_stops(phones: list[Segment], waveform: torch.Tensor) -> list[Segment]:
    """Replace each stop by its closure and, if one is found, its release."""
    rise_db, depth_db = burst_evidence(waveform)
    rise_db = rise_db.where(depth_db > MIN_CLOSURE_DEPTH_DB, 0.0)
    labelled: list[Segment] = []
    for start, end, phone in phones:
        start, end = max(start, labelled[-1][1] if labelled else 0), min(end, len(waveform))
        if start >= end:
            continue
        if phone not in STOPS:
            labelled.append((start, end, phone))
            continue
        rises = rise_db[start // MS : end // MS + 5]
        if rises.max() < MIN_RISE_DB:
            labelled.append((start, end, f"{phone}cl"))
            continue
        # The vowel's onset can outdo the burst, so the first strong rise is taken.
        first = int((rises >= max(MIN_RISE_DB, 0.7 * rises.max())).nonzero()[0])
        release = max(start, (start // MS + first + int(rises[first : first + 6].argmax())) * MS)
        labelled += [(start, release, f"{phone}cl")] * (release > start)
        labelled.append((release, min(max(end, release + 15 * MS), len(waveform)), phone))
    return labelled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path, help="mirrors the corpus; a second run resumes")
    parser.add_argument("--wav2vec", action="store_true", help="it computes in bfloat16")
    args = parser.parse_args()

    decoder, read = recogniser(), load_reader(bfloat16=True) if args.wav2vec else None
    for path in progress(list(audio_files(args.corpus)), "Labelling"):
        target = args.output / path.parent.relative_to(args.corpus) / f"{utterance_name(path)}.phn"
        target.parent.mkdir(parents=True, exist_ok=True)
        audio, rate = read_audio(path)
        waveform, aligned = to_analysis_rate(audio, rate), target.with_suffix(".json")
        if not aligned.exists():
            # Words that cannot be aligned are read again by pocketsphinx itself.
            text = known_words(decoder, read(waveform)) if read else ""
            phones = align(decoder, waveform, text) if text else []
            aligned.write_text(json.dumps(phones or align(decoder, waveform)))
        if segments := split_stops(json.loads(aligned.read_text()), waveform):
            scale = rate / SAMPLE_RATE  # A .phn file counts samples at its recording's own rate.
            rows = (f"{int(a * scale)} {int(b * scale)} {phone}\n" for a, b, phone in segments)
            target.write_text("".join(rows))
        else:
            print(f"{path}: could not be aligned, so leave it out of the corpus")


if __name__ == "__main__":
    main()
