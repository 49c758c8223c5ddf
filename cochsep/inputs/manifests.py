"""Manifests in JSON or YAML: lhotse's recordings, supervisions and cuts, or rows with a path."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml

from cochsep.errors import AudioError
from cochsep.formats.tables import Row
from cochsep.inputs.columns import read_rows
from cochsep.inputs.kaldi import part_of, read_command
from cochsep.inputs.lists import Entry, ListFile, Segment, is_file

Item = dict[str, Any]


class _UnusableError(Exception):
    """Says why one item cannot be separated."""


class _RepeatedKeyError(Exception):
    """Names a key that one object has twice. Parsers would keep the last, and drop the first."""


def _object(pairs: list[tuple[Any, Any]]) -> Item:
    item = dict(pairs)
    if len(item) < len(pairs):
        for key, value in pairs:
            if isinstance(value, dict) and value != item[key]:
                raise _RepeatedKeyError(key)
    return item


class _TextLoader(yaml.SafeLoader):  # type: ignore[misc]
    """Leaves each value as it is written. YAML would read the id ``010`` as 8."""

    yaml_implicit_resolvers = {  # noqa: RUF012  # PyYAML's own attribute.
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuse an id that is there twice, and keep the id ``null`` as text."""
        seen = set()
        for key, value in node.value:
            if key.tag.endswith(":null"):
                key.tag = self.DEFAULT_SCALAR_TAG
            if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.MappingNode):
                if key.value in seen:
                    raise _RepeatedKeyError(key.value)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Numbers stay as they are written here too, so that the id 1.10 does not become 1.1.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_object)


def _parse(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _JSON.decode(text)
    return None


def _parse_whole(text: str, is_yaml: bool) -> tuple[Any, str]:
    """Give what a file holds, or else None and the place of its first mistake."""
    try:
        return yaml.load(text, _TextLoader) if is_yaml else _JSON.decode(text), ""
    except json.JSONDecodeError as error:
        return None, f" (line {error.lineno}: {error.msg})"
    except yaml.MarkedYAMLError as error:
        return None, f" (line {error.problem_mark.line + 1}: {error.problem})"
    except (yaml.YAMLError, ValueError, RecursionError):
        return None, ""


def _items(source: ListFile) -> list[tuple[int, Item]]:
    """Read an object from each line, or one array, or one object that holds each under its id.

    What is no object is given as an empty one. Without lines, an item's place stands for its line.
    """
    is_yaml = source.path.name.lower().removesuffix(".gz").endswith((".yaml", ".yml"))
    try:
        whole, mistake = _parse_whole("\n".join(source.lines), is_yaml)
        if isinstance(whole, dict) and all(isinstance(item, dict) for item in whole.values()):
            whole = [item | {"id": key} for key, item in whole.items()]
        if isinstance(whole, list | dict):
            items = list(enumerate(whole if isinstance(whole, list) else [whole], 1))
        else:
            items = [(line, _parse(text)) for line, text in source.numbered()]
    except _RepeatedKeyError as error:
        raise AudioError(f"{source.path}: has two entries with the id {error}.") from None
    if not any(isinstance(item, dict) for _, item in items):
        form = "YAML" if is_yaml else "JSON"
        raise AudioError(f"{source.path}: is not {form} that lists recordings{mistake}.")
    return [(line, item if isinstance(item, dict) else {}) for line, item in items]


def _audio(source: ListFile, line: int, key: str, recording: Item, place: Item) -> Entry:
    """Find one of a recording's sources."""
    for name in (transform["name"] for transform in recording.get("transforms") or ()):
        if name != "Resample":
            raise _UnusableError(
                f"asks for the transform {name}. Have lhotse save that audio first"
            )
        source.pass_over_rate()
    if place["type"] == "command":
        return read_command(source, line, key, place["source"])
    if place["type"] != "file":
        raise _UnusableError(f"has its audio in a {place['type']}, and only files are read")
    return source.locate(place["source"], key)


def _whole(source: ListFile, line: int, key: str, recording: Item) -> list[Entry]:
    """Where each channel has a file of its own, each is named as lhotse names it for Kaldi."""
    places = recording["sources"]
    keys = [key] if len(places) <= 1 else [f"{key}_{place['channels'][0]}" for place in places]
    return [_audio(source, line, k, recording, one) for k, one in zip(keys, places, strict=True)]


def _part(source: ListFile, line: int, key: str, item: Item, recording: Item) -> Entry:
    channel = item.get("channel", 0)
    wanted = set(map(int, channel if isinstance(channel, list) else [channel]))
    start_s = float(item["start"])
    for place in recording["sources"]:
        held = list(map(int, place["channels"]))
        if wanted == set(held) or (len(wanted) == 1 and wanted <= set(held)):
            index = None if wanted == set(held) else held.index(min(wanted))
            part = Segment(start_s, start_s + float(item["duration"]), index)
            return part_of(source, line, _audio(source, line, key, recording, place), part)
    raise _UnusableError("needs one channel of its recording, or all those of one file")


def _entries(
    source: ListFile, line: int, item: Item, recordings: Mapping[str, Item]
) -> list[Entry]:
    key = item["id"] if isinstance(item.get("id"), str) else ""
    try:
        if not key:
            raise _UnusableError("is not a JSON object with an id")
        if "sources" in item:
            return _whole(source, line, key, item)
        if "recording_id" in item and item["recording_id"] not in recordings:
            raise _UnusableError(f"names the recording {item['recording_id']}, which is not listed")
        if "recording_id" in item:
            return [_part(source, line, key, item, recordings[item["recording_id"]])]
        if "recording" not in item:
            raise _UnusableError(
                "is a cut with no recording of its own. Have lhotse save its audio"
            )
        return [_part(source, line, key, item, item["recording"])]
    except _UnusableError as error:
        return [source.refuse(line, key, str(error))]
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return [source.refuse(line, key, "lacks a field that lhotse writes, or has a wrong one")]


def _recordings_beside(source: ListFile) -> dict[str, Item]:
    path = source.path.with_name(source.path.name.replace("supervisions", "recordings"))
    if path == source.path or not is_file(path):
        raise AudioError(
            f"{source.path}: holds supervisions, which name no files. They need a manifest beside "
            "them whose name has 'recordings' in place of 'supervisions'."
        )
    return {str(item.get("id")): item for _, item in _items(ListFile(path, source.passed_over))}


def _is_lhotse(item: Item) -> bool:
    return (
        item.keys() >= {"sources", "sampling_rate"}
        or item.keys() >= {"recording_id", "start", "duration"}
        or str(item.get("type")).endswith("Cut")
        or isinstance(item.get("recording"), dict)
    )


def _cells(item: Item) -> Iterator[tuple[str, object]]:
    """Give an object's values with their names, and those of the objects just inside it.

    ``"wav": {"file": ..., "start": ..., "stop": ...}`` is SpeechBrain's stretch, in samples.
    """
    for name, value in item.items():
        if not isinstance(value, dict):
            yield str(name), value
        elif "file" in value:
            yield str(name), value["file"]
            start, stop = value.get("start", "0"), value.get("stop")
            if "start" in value or "stop" in value:
                yield f"{name} start samples", start
                yield f"{name} stop samples", None if stop == start else stop
        else:
            yield from ((str(name) if k == "path" else f"{name} {k}", v) for k, v in value.items())


def _as_table(items: list[tuple[int, Item]]) -> tuple[list[str], list[Row]]:
    flat = [(line, dict(_cells(item))) for line, item in items]
    names = list(dict.fromkeys(name for _, item in flat for name in item))

    def text(value: object) -> str:
        if isinstance(value, list) and all(isinstance(one, str) for one in value):
            return f"[{', '.join(value)}]" if value else ""  # It may be a stretch or a channel.
        return str(value).strip() if isinstance(value, str | int | float) else ""

    return names, [Row(line, [text(item.get(name)) for name in names]) for line, item in flat]


def read_manifest(source: ListFile, column: str | None) -> list[Entry]:
    """Read a manifest of lhotse's, or take other objects for the rows of a table."""
    items = _items(source)
    if not any(_is_lhotse(item) for _, item in items):
        return read_rows(source, *_as_table(items), column)
    is_supervisions = any("recording_id" in item for _, item in items)
    recordings = _recordings_beside(source) if is_supervisions else {}
    return source.unique(
        (line, entry) for line, item in items for entry in _entries(source, line, item, recordings)
    )
