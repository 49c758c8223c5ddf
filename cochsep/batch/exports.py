"""Describe an output folder's audio as Kaldi and lhotse load it."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cochsep.errors import ConfigError
from cochsep.outputs.layout import Layout
from cochsep.settings.checks import require_choice


class ExportedAudio(NamedTuple):
    """One source of one recording. ``key`` is its ``id`` without blanks."""

    id: str
    key: str
    path: str
    sample_rate: int
    samples: int
    channels: int = 1


def _recording(one: ExportedAudio) -> str:
    channels = list(range(one.channels))
    return json.dumps(
        {
            "id": one.id,
            "sources": [{"type": "file", "channels": channels, "source": one.path}],
            "sampling_rate": one.sample_rate,
            "num_samples": one.samples,
            "duration": one.samples / one.sample_rate,
            "channel_ids": channels,
        }
    )


def _duration(one: ExportedAudio) -> str:
    return f"{one.key} {one.samples / one.sample_rate:.7f}"  # Enough to count samples at 384 kHz.


def _own_speaker(one: ExportedAudio) -> str:
    """Kaldi's advice where speakers are unknown is to give each utterance its own."""
    return f"{one.key} {one.key}"


EXPORTS: dict[str, dict[str, Callable[[ExportedAudio], str]]] = {
    "kaldi": {
        ".kaldi/wav.scp": lambda one: f"{one.key} {one.path}",
        ".kaldi/utt2spk": _own_speaker,
        ".kaldi/spk2utt": _own_speaker,
        ".kaldi/utt2dur": _duration,
        ".kaldi/reco2dur": _duration,
    },
    "lhotse": {".recordings.jsonl": _recording},
}
"""For each toolkit, its files' suffixes, each with the function that writes one line."""


def check_exports(toolkits: Collection[str], layout: Layout, items: Collection[str]) -> None:
    """Refuse to describe audio that will not be there, or that the toolkit could not read."""
    for toolkit in toolkits:
        require_choice("manifests", toolkit, EXPORTS)
    if toolkits and set(items).isdisjoint(layout.sources):
        raise ConfigError("manifests= lists audio files, and save= has none.")
    if "kaldi" in toolkits and layout.format != "wav16":
        raise ConfigError("Kaldi reads only 16-bit WAV, so manifests=kaldi needs format=wav16.")


def export_names(toolkits: Collection[str], sources: Collection[str]) -> list[str]:
    """Name these toolkits' files, relative to the output folder."""
    return [source + end for source in sources for kit in toolkits for end in EXPORTS[kit]]


def export_tables(
    toolkit: str, source: str, stored: Sequence[ExportedAudio]
) -> dict[str, list[str]]:
    """Give the lines of a toolkit's files for one source, in the byte order that Kaldi demands."""
    ordered = sorted(stored, key=lambda one: one.key.encode("utf-8", "surrogateescape"))
    return {source + end: list(map(line, ordered)) for end, line in EXPORTS[toolkit].items()}
