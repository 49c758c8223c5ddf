"""Kaldi's ``wav.scp`` and ``segments``."""

import re

from cochsep.formats.folders import as_utf8
from cochsep.inputs.lists import Entry, ListFile, Segment, read_paths
from cochsep.inputs.pipes import REFUSAL, decoding_of


def read_command(
    source: ListFile, line: int, key: str, command: str, default_channel: int | None = None
) -> Entry:
    """Give the file, and the channel of it, that a command would decode."""
    if (decoding := decoding_of(command)) is None:
        return source.refuse(line, key, REFUSAL)
    if decoding.resamples:
        source.pass_over_rate()
    segment = None if decoding.channel is None else Segment(0.0, None, decoding.channel)
    default_channel = None if decoding.mixes_down else default_channel
    entry = source.locate(decoding.file, key)
    return entry._replace(segment=segment, default_channel=default_channel)


def part_of(source: ListFile, line: int, recording: Entry, part: Segment) -> Entry:
    """Take a stretch of a recording, whose command may have left it only one channel."""
    if recording.segment and part.channel:
        return source.refuse(line, recording.key, "asks for a channel that its command drops")
    channel = (recording.segment or part).channel
    return source.cut(line, recording, part._replace(channel=channel))


def _recording(source: ListFile, line: int, text: str) -> Entry:
    key, *rest = text.split(None, 1)
    if not rest:
        return source.refuse(line, key, "has an id and no path")
    if rest[0].endswith("|") or rest[0].startswith("|"):
        return read_command(source, line, key, rest[0], default_channel=0)
    if re.search(r"\.ark:\d+$", rest[0]):
        return source.refuse(line, key, "points into a Kaldi archive. Give an audio file's path")
    return source.locate(rest[0], key)._replace(default_channel=0)


def read_scp(source: ListFile) -> list[Entry]:
    """Read ``id path`` and ``id command |`` lines. HTK's kind has paths alone."""
    if source.is_plain():
        return read_paths(source)
    return source.unique((line, _recording(source, line, text)) for line, text in source.numbered())


def _segment(source: ListFile, line: int, text: str, recordings: dict[str | None, Entry]) -> Entry:
    key, *fields = as_utf8(text).split()
    try:
        name, start_s, end_s = fields[0], float(fields[1]), float(fields[2])
        (channel,) = map(int, fields[3:]) if fields[3:] else (None,)
    except (IndexError, ValueError):
        return source.refuse(line, key, "is not 'id recording start end', with times in seconds")
    if name not in recordings:
        return source.refuse(line, key, f"names the recording {name}, which wav.scp lacks")
    part = Segment(start_s, None if end_s == -1 else end_s, channel)
    return part_of(source, line, recordings[name]._replace(key=key), part)


def read_segments(source: ListFile, scp: ListFile) -> list[Entry]:
    """Read ``id recording start end [channel]`` lines."""
    recordings, lines = {entry.key: entry for entry in read_scp(scp)}, source.numbered()
    used = {name for _, text in lines for name in as_utf8(text).split()[1:2]}
    if unused := [name for name in recordings if name not in used]:
        scp.pass_over(f"the recordings with no segment ({len(unused)}, such as {unused[0]})")
    return source.unique((line, _segment(source, line, text, recordings)) for line, text in lines)
