"""Recognise the commands that only decode one file, so that it can be read in their place.

No command is ever run. An option that is not listed here could change the sound or its timing, so
the command is then not recognised.
"""

import re
import shlex
from typing import NamedTuple

REFUSAL = (
    "is a piped command, which is never run. Only those that decode one file with flac, sph2pipe, "
    "sox or ffmpeg are understood. Give the file's own path"
)

_FILE = r" (?P<file>[^- ][^ ]*)"
_CHANNEL = r"(?P<channel>[0-9]{1,2})"
_FLAC = r"(?: -[cdsf]+| --(?:stdout|decode|silent|totally-silent|force)| -o -| --(?= ))*+"
_SPH2PIPE = r"(?: -[pua]| -f ?\w+)*+"
_SOX_FORM = (
    r" (?:-t ?|--type[ =])\.?(?:wavpcm|wav|flac|sph|nist|mp3|ogg|vorbis|opus|aiff?|au)"
    r"| (?:-[bc] ?|--(?:bits|channels)[ =])\d+| (?:-e ?|--encoding[ =])[\w-]+"
    r"| -[qsDRG2]| -V\d?| --no-dither| --ignore-length"
)
_SOX_RATE = r" (?:-r ?|--rate[ =])[\d.]+k?"
_SOX_EFFECTS = r"(?: rate(?: -\w)* [\d.]+k?| channels 1| remix -| dither)*+"
_FFMPEG = r" -(?:y|vn|nostdin|nostats|hide_banner|bitexact)| -(?:v|loglevel|threads) [^ ]+"
_FFMPEG_OUTPUT = (
    rf"(?:{_FFMPEG}| -f (?:wav|flac)| -(?:ar|ab|ac|b:a|sample_fmt) [\w.]+"
    r"| -(?:acodec|c:a|codec:a) (?:pcm_\w+|flac)| -map 0:a(?= ))*+"
)
_FFMPEG_CHANNEL = rf" (?:-map_channel 0\.0\.|-(?:af|filter:a) pan=(?:mono|1c)\|c0=c){_CHANNEL}"

# Each program's arguments, and its number for the first channel.
_PROGRAMS = {
    "flac": (f"{_FLAC}{_FILE}{_FLAC}", 0),
    "sph2pipe": (f"{_SPH2PIPE}(?: -c ?{_CHANNEL})?{_SPH2PIPE}{_FILE}", 1),
    "sox": (
        f"(?:{_SOX_FORM})*+{_FILE}(?:{_SOX_FORM}|{_SOX_RATE})*+ -"
        f"{_SOX_EFFECTS}(?: remix {_CHANNEL})?{_SOX_EFFECTS}",
        1,
    ),
    "ffmpeg": (
        f"(?:{_FFMPEG}| -f (?:wav|flac|mp3|ogg))*+ -i{_FILE}"
        f"{_FFMPEG_OUTPUT}(?:{_FFMPEG_CHANNEL})?{_FFMPEG_OUTPUT} (?:-|pipe:1?|/dev/stdout)",
        0,
    ),
}
_RESAMPLES = re.compile(r" (-r|--rate|-ar |rate )")
_MIXES_DOWN = re.compile(r" (-c ?|--channels[ =]|-ac |channels )1( |$)| remix -")


class Decoding(NamedTuple):
    """What a command reads. ``channel`` counts from 0."""

    file: str
    channel: int | None
    resamples: bool
    mixes_down: bool


def decoding_of(command: str) -> Decoding | None:
    """Read a command, with or without its final ``|``. Give None if it does anything else."""
    command = command.rstrip().removesuffix("|").rstrip()
    command = re.sub(r"(\s(2>|<) ?/dev/null){1,2}$", "", command)
    try:  # shlex is slow, and lists are long.
        program, *words = (
            shlex.split(command) if re.search(r"""["'\\]""", command) else command.split()
        )
    except ValueError:
        return None
    if (name := program.rpartition("/")[2]) not in _PROGRAMS or "\0" in command:
        return None
    pattern, first = _PROGRAMS[name]
    arguments = "".join(" " + word.replace(" ", "\0") for word in words)  # Each stays one word.
    if not (found := re.fullmatch(pattern, arguments)):
        return None
    number = found.groupdict().get("channel")
    if number and int(number) < first:
        return None
    channel = int(number) - first if number else None
    resamples, mixes_down = (bool(asks.search(arguments)) for asks in (_RESAMPLES, _MIXES_DOWN))
    return Decoding(found["file"].replace("\0", " "), channel, resamples, mixes_down)
