"""Read the members of a tar file in place, and recognise the archives that cannot be read so.

A member's path is the one that it would have if the tar file were a folder: ``shard.tar/a.flac``.
"""

import io
import posixpath
import re
import tarfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.errors import AudioError
from cochsep.store.stamps import Stamp, file_stamp

TAR_SUFFIX = ".tar"
_TAR = rb".{257}ustar"
_SIGNATURES = {
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "Parquet": rb"PAR1",
}
HEAD_BYTES = tarfile.BLOCKSIZE


class Member(NamedTuple):
    """Where a member's bytes lie in its tar file."""

    offset: int
    size: int
    problem: str | None = None
    """Why it cannot be read."""


class Index(NamedTuple):
    """The files in a tar file, in their order there."""

    members: dict[str, Member]
    is_whole: bool
    """False if more may follow the last member that was found."""


def refuse_archive(head: bytes) -> None:
    """Refuse an archive by its first bytes. FFmpeg would play its MP3 files as one recording."""
    if re.match(_TAR, head, re.DOTALL):
        raise AudioError(
            "is a tar archive. Its members are read if its name ends in .tar, and it is whole "
            "and not inside another."
        )
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head):
            raise AudioError(
                f"is a {kind} archive, which is not read. Unpack it, or make it a plain .tar file."
            )


def _member(entry: tarfile.TarInfo, earlier: dict[str, Member]) -> Member:
    if entry.islnk() or entry.issym():
        folder = posixpath.dirname(entry.name) if entry.issym() else ""
        lost = Member(0, 0, "is a link to no earlier member of its archive. Pack it with tar -h.")
        return earlier.get(_inner_name(posixpath.join(folder, entry.linkname)), lost)
    if entry.isreg() and not entry.issparse():
        return Member(entry.offset_data, entry.size)
    return Member(0, 0, "is not stored as a plain file. Unpack its archive.")


def _inner_name(name: str) -> str:
    """Drop a leading ``/``, ``./`` or ``../``, so that no member lies outside its archive."""
    return posixpath.normpath("/" + name.lstrip("/"))[1:]


@cache  # Workers that are forked after the listing inherit it.
def _index(path: Path, stamp: Stamp) -> Index:
    members: dict[str, Member] = {}
    with path.open("rb") as file:
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                for entry in (entry for entry in archive if not entry.isdir()):
                    member = _member(entry, members)
                    if (name := _inner_name(entry.name)) in members:
                        member = Member(0, 0, "is in its archive twice. Rename or remove one.")
                    elif member.offset + member.size > stamp.bytes:
                        member = Member(0, 0, "is cut short, as its archive is. Copy that again.")
                    members[name] = member
                file.seek(archive.offset)
        except (tarfile.TarError, ValueError, OverflowError):
            return Index(members, False)
        # A damaged header, or the start of a second archive, would pass for the end.
        blocks = iter(lambda: file.read(2**20), b"")
        is_whole = file.tell() < stamp.bytes and not any(block.strip(b"\0") for block in blocks)
    return Index(members, is_whole)


def tar_index(path: Path) -> Index:
    """Read the headers of an uncompressed tar file, once for as long as it does not change."""
    return _index(path, file_stamp(path))


def _find(path: Path) -> tuple[Path, Member]:
    """Give the tar file on the way to a path, and the member."""
    archive = next((parent for parent in path.parents if parent.is_file()), path)
    member = tar_index(archive).members.get(path.relative_to(archive).as_posix())
    if member is None:
        raise FileNotFoundError(2, f"{archive.name} holds no such file", str(path))
    return archive, member


def content_stamp(path: Path) -> Stamp:
    """Stamp a file or a member. A member has its own size, and the times of its archive."""
    try:
        return file_stamp(path)
    except NotADirectoryError:
        archive, member = _find(path)
        return file_stamp(archive)._replace(bytes=member.size)


class _MemberFile(io.RawIOBase):
    """A member's bytes, as a file of their own."""

    def __init__(self, file: io.FileIO, name: str, member: Member) -> None:
        self._file, self.name, self._member, self._position = file, name, member, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        if (position := offset + (0, self._position, self._member.size)[whence]) < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        if (left := self._member.size - self._position) <= 0:
            return 0
        self._file.seek(self._member.offset + self._position)
        count = self._file.readinto(memoryview(buffer)[:left]) or 0
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def open_content(path: Path) -> io.RawIOBase:
    """Open a file or a member, without a buffer."""
    try:
        return io.FileIO(str(path))
    except NotADirectoryError:
        archive, member = _find(path)
    if member.problem:
        raise AudioError(member.problem)
    return _MemberFile(io.FileIO(archive), str(path), member)
