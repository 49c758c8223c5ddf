"""Compare the sizes that a header states with the file, where FFmpeg lets a mismatch pass."""

import re
from typing import BinaryIO, Literal, NamedTuple

from cochsep.errors import AudioError

CUT_SHORT = "is cut short: its header promises more samples. Copy it again."
_STRAY_BYTES = 128  # This few bytes after the samples are padding, or at most 16 ms of audio.
_LONGEST_OGG_PAGE = 65_307
_CHUNK_NAME = rb"(?!RIFF|RIFX|RF64|riff|FORM)[ -~]{4}"  # Those begin a second file.
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


class _Chunks(NamedTuple):
    """How a container divides itself into chunks, each of a name, a size and that many bytes."""

    first: int
    order: Literal["little", "big"]
    samples: bytes = b"data"
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted: int = 0
    """How many bytes of its own name and size a chunk's size includes."""

    def read(self, file: BinaryIO) -> tuple[bytes, int]:
        """Give the name and the size of the chunk that starts here."""
        name, size = file.read(self.name_bytes), file.read(self.size_bytes)
        return name[:4], max(0, int.from_bytes(size, self.order) - self.counted)

    def padded(self, size: int) -> int:
        return size + -size % self.alignment


_CONTAINERS = {
    rb"(RIFF|RF64|BW64)....WAVE": _Chunks(12, "little"),
    rb"RIFX....WAVE": _Chunks(12, "big"),
    rb"FORM....AIF[FC]": _Chunks(12, "big", b"SSND"),
    rb"riff.{20}wave": _Chunks(40, "little", name_bytes=16, size_bytes=8, alignment=8, counted=24),
    rb"caff": _Chunks(8, "big", size_bytes=8, alignment=1),
}


def _is_placeholder(claimed: int) -> bool:
    """Recognise the near-maximal size that programs write when they cannot seek back."""
    return any(abs(claimed - most) <= 2**16 for most in (0x7F000000, 2**31, 2**32, 2**63, 2**64))


def _samples_follow(file: BinaryIO, chunks: _Chunks, end: int, size: int) -> bool:
    """Say whether what follows ``end`` is neither a chunk, nor a tag, nor zeros."""
    if size - end <= _STRAY_BYTES:
        return False
    for start in (end, chunks.padded(end)):  # Some writers forget the padding.
        file.seek(start)
        name, claimed = chunks.read(file)
        fits = file.tell() + claimed <= size + 1
        is_chunk = fits and re.fullmatch(_CHUNK_NAME, name)
        if is_chunk or re.match(rb"ID3|id3|TAG|APET|LIST", name):
            return False
    file.seek(end)
    return any(block.strip(b"\0") for block in iter(lambda: file.read(2**16), b""))


def _check_chunks(file: BinaryIO, chunks: _Chunks, head: bytes, size: int) -> bool:
    file.seek(chunks.first)
    while (chunk := chunks.read(file))[0] != chunks.samples:
        if not chunk[0].strip(b"\0") or chunk[1] > size:
            return True  # FFmpeg will say what it makes of this.
        file.seek(chunks.padded(chunk[1]), 1)
    start = file.tell()
    claimed = int.from_bytes(head[28:36], "little") if head[12:16] == b"ds64" else chunk[1]
    if not claimed and file.read(4) == b"LIST":
        raise AudioError("has no samples.")
    if claimed in (size, size - 8):  # The writer counted the header too.
        return False
    is_short = start + claimed > size + 1
    if claimed in (0, 0xFFFFFFFF) or (is_short and _is_placeholder(claimed)):
        return False
    if is_short:
        raise AudioError(CUT_SHORT)
    if _samples_follow(file, chunks, start + claimed, size):
        raise AudioError("holds more samples than its header says. Export it again.")
    return True


def _ends_inside_a_page(file: BinaryIO, size: int) -> bool:
    """An Ogg page has 27 bytes of header, the last of which counts the sizes that follow."""
    file.seek(max(0, size - _LONGEST_OGG_PAGE))
    _, found, page = file.read().rpartition(b"OggS\0")
    page = found + page
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _ends_inside_the_segment(file: BinaryIO, size: int) -> bool:
    """Compare Matroska's segment size with the file.

    The size's leading zero bits give its length in bytes. A size of all ones means unknown.
    """
    file.seek(0)
    before, found, rest = file.read(256).partition(_SEGMENT)
    width = 9 - int.from_bytes(rest[:1]).bit_length()
    unknown = (1 << 7 * width) - 1
    claimed = int.from_bytes(rest[:width]) & unknown
    return claimed != unknown and len(before + found) + width + claimed > size


def check_sizes(file: BinaryIO, size: int) -> bool:
    """Refuse a file of ``size`` bytes whose samples do not end where it says.

    Returns:
        False if its header's length means nothing, as when it was written to a pipe.
    """
    head = file.read(40)
    for magic, chunks in _CONTAINERS.items():
        if re.match(magic, head, re.DOTALL):
            return _check_chunks(file, chunks, head, size)
    if head.startswith(b"OggS") and _ends_inside_a_page(file, size):
        raise AudioError(CUT_SHORT)
    if head.startswith(_MATROSKA) and _ends_inside_the_segment(file, size):
        raise AudioError(CUT_SHORT)
    if head[8:12] == b"AVI " and size < (claimed := int.from_bytes(head[4:8], "little")):
        if not _is_placeholder(claimed):
            raise AudioError(CUT_SHORT)
        return False
    return True
