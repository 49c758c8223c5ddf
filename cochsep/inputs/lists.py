"""What all lists of recordings share, and the plainest kind: a path on each line."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cochsep.errors import AudioError
from cochsep.formats.archives import TAR_SUFFIX
from cochsep.formats.folders import NOT_UTF8, as_utf8, is_media_name
from cochsep.formats.tables import SAMPLED_LINES, SEPARATORS
from cochsep.formats.text import read_lines

_LATEST_S = 1e9
_IN_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # JSON can spell these.
_FOLDER_NAME = r"(?:\$?\{(\w+)\}|\$(\w+))[/\\]+"  # {data_root}/, $data_root/ or ${data_root}/


class Segment(NamedTuple):
    """A stretch of a recording. ``end_s`` is None for its end, and ``channel`` counts from 0."""

    start_s: float
    end_s: float | None
    channel: int | None = None

    @property
    def is_possible(self) -> bool:
        """Whether its numbers are in range, and it ends after it starts."""
        end_s = _LATEST_S if self.end_s is None else self.end_s
        return 0 <= self.start_s < end_s <= _LATEST_S and (self.channel or 0) >= 0


class Entry(NamedTuple):
    """Something to separate."""

    path: Path
    key: str | None = None
    """The id that a list gives it."""
    segment: Segment | None = None
    problem: str | None = None
    """Why it cannot be separated, where the list already shows that."""
    default_channel: int | None = None
    """The channel that stands in for the channels' mean. Kaldi's programs take the first."""


class Listing(NamedTuple):
    """What is to be separated, and a phrase for each thing that is not."""

    entries: list[Entry]
    passed_over: list[str]


def is_file(path: str | Path) -> bool:
    """Do as ``Path.is_file``, but return false for a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] + text[-1:] in ('""', "''") else text


def _tidy(text: str) -> str:
    if text.startswith("/"):
        return text
    return os.path.expanduser(_unquoted(text).replace("\\", "/"))  # noqa: PTH111  # Never raises.


def _spellings(text: str) -> list[str]:
    """List a path as written, and its forms before an editor or macOS may have changed it."""
    spellings = [text, _unquoted(text), _tidy(text)]
    if not text.isascii():
        spaced = spellings[-1].replace("\N{NO-BREAK SPACE}", " ")
        spellings += [unicodedata.normalize("NFC", spaced), unicodedata.normalize("NFD", spaced)]
    return list(dict.fromkeys(spellings))


class ListFile:
    """A text file that names recordings. What its reader leaves out is added to ``passed_over``."""

    def __init__(self, path: Path, passed_over: list[str]) -> None:
        self.path, self.passed_over, self.folder = path, passed_over, path.parent.absolute()
        self._homes = list(dict.fromkeys((self.folder, Path.cwd())))
        self._used: Counter[Path] = Counter()
        self._missing: dict[Path, str] = {}
        try:
            self.lines = read_lines(path, "surrogateescape")  # File names need not be UTF-8.
        except ValueError as error:
            raise AudioError(f"{path}: is not text that can be read. Save it as UTF-8.") from error
        except OSError as error:
            raise AudioError(f"{path}: {error.strerror}.") from error
        if any("\0" in line for line in self.lines):
            raise AudioError(f"{path}: is not audio, nor a list (it is not text).")

    def pass_over(self, what: str) -> None:
        """Note something for the summary, once."""
        if (phrase := f"{what} in {self.path.name}") not in self.passed_over:
            self.passed_over.append(phrase)

    def pass_over_rate(self) -> None:
        """Note that the list asks for resampling, which changes no time."""
        self.pass_over("any change of rate (results keep their files' own)")

    def pass_over_titles(self, titles: Sequence[tuple[int, str]]) -> None:
        """Note the numbered lines that come above the list itself."""
        if titles:
            (first, text), last = titles[0], titles[-1][0]
            place = f"line {first}" if first == last else f"lines {first} to {last}"
            self.pass_over(f"the title {text[:60]!r} ({place})")

    def refuse(self, line: int, key: str | None, cause: str) -> Entry:
        """Give the entry of a line that cannot be used."""
        key = key if key and not NOT_UTF8.search(key) else f"line_{line}"
        return Entry(self.path.absolute(), key, problem=f"{self.path}: line {line} {cause}.")

    def identify(self, line: int, entry: Entry, key: str) -> Entry:
        """Give an entry the id that its line has."""
        if NOT_UTF8.search(str(entry.path)):  # The id was made from the file's name.
            key = as_utf8(key)
        if NOT_UTF8.search(key):
            return self.refuse(line, None, "has an id in another encoding. Save the list as UTF-8")
        return entry._replace(key=key)

    def cut(self, line: int, entry: Entry, segment: Segment) -> Entry:
        """Narrow an entry to a stretch."""
        if segment.is_possible:
            return entry._replace(segment=segment)
        cause = "has a number out of range, or does not end after it starts"
        return self.refuse(line, entry.key, cause)

    def locate(self, text: str, key: str | None = None, roots: Sequence[Path] = ()) -> Entry:
        """Find a path from the list's folder, the working directory as Kaldi does, or ``roots``."""
        text = text.strip()
        if key and NOT_UTF8.search(text):
            key = as_utf8(key)
        if (
            NOT_UTF8.search(key or "")
            or _IN_NO_NAME.search(text)
            or (NOT_UTF8.search(text) and not (is_file(text) or is_file(self.folder / text)))
        ):
            problem = (
                f"{self.path}: the line with {text!a} is in another encoding. Save it as UTF-8."
            )
            name = _IN_NO_NAME.sub("_", text)
            return Entry(self.folder / name, key and _IN_NO_NAME.sub("_", key), problem=problem)
        if text.startswith("/") and text.isascii():
            return Entry(Path(text), key)
        if (named := re.match(_FOLDER_NAME, text)) and not is_file(self.folder / text):
            return self._in_named_folder(named[1] or named[2], text[named.end() :], key)
        for spelling in _spellings(text):
            homes = [home for home in self._homes if is_file(home / spelling)]
            found = [home / spelling for home in homes]
            if len(found) == 2 and not found[0].samefile(found[1]):
                problem = f"'{text}' could be {found[0]} or {found[1]}. Give its whole path."
                return Entry(found[0], key, problem=f"{self.path}: {problem}")
            if found:
                self._used[homes[0]] += not spelling.startswith("/")
                return Entry(found[0], key)
        for root in roots:
            if is_file(root / text):
                self._used[root] += 1
                return Entry(root / text, key)
        self._missing[self.folder / _tidy(text)] = _tidy(text)
        return Entry(self.folder / _tidy(text), key)

    @cached_property
    def _folder_names(self) -> set[tuple[str, str]]:
        return set(re.findall(_FOLDER_NAME, "\n".join(self.lines)))

    def _in_named_folder(self, name: str, rest: str, key: str | None) -> Entry:
        """Follow a placeholder, such as SpeechBrain's ``{data_root}``, to its folder.

        That is the environment's variable of that name. A list's only placeholder may also stand
        for the folder that its relative paths would start from.
        """
        if os.path.isdir(folder := os.environ.get(name, "")):  # noqa: PTH112  # "" is no folder.
            return self.locate(str(Path(folder, rest).absolute()), key)
        entry = self.locate(rest, key)
        if entry.problem or (len(self._folder_names) == 1 and is_file(entry.path)):
            return entry
        problem = (
            f"{self.path}: cannot find {rest} in the folder that it calls {name}. Give that folder "
            f"before the command, as in `{name}=/my/data cochsep ...`."
        )
        return entry._replace(problem=problem)

    def settled(self, entry: Entry) -> Entry:
        """Assume that a missing file is where most others are, so that their ids do not change."""
        if entry.path not in self._missing or not +self._used:
            return entry
        return entry._replace(path=self._used.most_common(1)[0][0] / self._missing[entry.path])

    def names_a_file(self, line: str) -> bool:
        """Say whether some text is the path of a file."""
        return is_file(self.locate(line).path)

    def numbered(self, most: int | None = None) -> list[tuple[int, str]]:
        """Give the lines that are neither empty cells nor comments, among the first ``most``."""
        return [
            (number, line.strip())
            for number, line in enumerate(self.lines[:most], 1)
            if line.strip().strip(f'{SEPARATORS}" ')
            and (not line.lstrip().startswith("#") or self.names_a_file(line))
        ]

    def is_plain(self) -> bool:
        """Say whether one of the first lines is a file's path and nothing else."""
        return any(self.names_a_file(line) for _, line in self.numbered(SAMPLED_LINES))

    def unique(self, numbered: Iterable[tuple[int, Entry]]) -> list[Entry]:
        """Drop repeated lines, and refuse a key that stands for two things."""
        seen: dict[str | Path, tuple[int, Entry]] = {}
        repeats = 0
        for number, entry in numbered:
            repeats += (name := entry.key or entry.path) in seen
            before, other = seen.setdefault(name, (number, entry))
            if other[:3] != entry[:3]:
                raise AudioError(
                    f"{self.path}: lines {before} and {number} both have the id {entry.key}."
                )
        if repeats:
            self.pass_over(f"{repeats} repeated line{'s' * (repeats > 1)}")
        return [self.settled(entry) for _, entry in seen.values()]


def _is_title(entry: Entry) -> bool:
    is_input = is_media_name(entry.path.name) or entry.path.suffix.lower() == TAR_SUFFIX
    return not is_input and not os.path.lexists(entry.path)


def read_paths(source: ListFile) -> list[Entry]:
    """Read a path from each line, below any title."""
    lines = source.numbered()
    entries = [source.locate(line) for _, line in lines]
    if not any(is_file(entry.path) for entry in entries):
        raise AudioError(
            next((entry.problem for entry in entries if entry.problem), None)
            or f"{source.path}: is not audio, no line of it is the path of a file, and it has no "
            "column of recordings. If its lines are 'id path', its name must end in .scp."
        )
    titles = len(list(takewhile(_is_title, entries)))
    source.pass_over_titles(lines[:titles])
    return source.unique(
        (n, entry) for (n, _), entry in zip(lines[titles:], entries[titles:], strict=True)
    )
