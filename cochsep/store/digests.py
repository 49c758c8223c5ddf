"""Hashes of data, settings and code, for cache keys and for recognising finished runs."""

import ast
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from sysconfig import get_path

import torch
from torch import Tensor

from cochsep.store.sha256 import file_sha256

# Modules whose source is not hashed: their values are hashed as data, or do not affect results.
_INERT = (
    "cochsep.settings",
    "cochsep.errors",
    "cochsep.runtime.progress",
    "cochsep.runtime.precision",
    "cochsep.runtime.devices",
    "cochsep.runtime.gpu_server",
    "cochsep.runtime.prefetch",
    "cochsep.runtime.nested",
    "cochsep.store.files",
    "cochsep.store.atomic",
)


def bytes_of(values: Tensor) -> memoryview:
    """Give a tensor's values in order, without copying those that are so already."""
    # One value, or none, counts as contiguous at any stride, but cannot be viewed as bytes.
    flat = values.detach().cpu().contiguous().as_strided((values.numel(),), (1,))
    return flat.view(torch.uint8).numpy().data


def _canonical(value: object) -> object:
    if isinstance(value, Tensor):
        return str(value.dtype), tuple(value.shape), hashlib.sha256(bytes_of(value)).hexdigest()
    if isinstance(value, Path):
        return file_sha256(value)
    if is_dataclass(value):
        return _canonical({key.name: getattr(value, key.name) for key in fields(value)})
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"A {type(value).__name__} has no digest.")


def digest(*values: object) -> str:
    """Hash numbers, text, tensors, and containers or dataclasses of them.

    A ``Path`` stands for the file's bytes, so moving or touching a file changes nothing.
    """
    return hashlib.sha256(ascii(_canonical(values)).encode()).hexdigest()[:32]


@cache
def _source(module: str) -> Path | None:
    """Find a module's file without importing it or its parents."""
    top, *parts = module.split(".")
    try:
        spec = find_spec(top)
    except ValueError:  # A script's __main__.
        return None
    for part in parts:
        places = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(places)) if places else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@cache
def _holds_libraries(folder: Path) -> bool:
    """Say whether pip has installed into a folder, as ``--target`` does under any name."""
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def _is_library(module: str, path: Path) -> bool:
    root = path.parents[module.count(".") + (path.stem == "__init__")]
    return _holds_libraries(root) or path.is_relative_to(get_path("stdlib"))


def _imports(module: str, path: Path) -> Iterator[str]:
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _scan(module: str) -> tuple[str, list[str]]:
    """Give a file's digest and the modules to follow. Read once, as a process imports it once."""
    path = _source(module)
    if path is None:
        return "", []
    followed = [
        name
        for name in _imports(module, path)
        if not name.startswith(_INERT)
        and (top := name.partition(".")[0])
        and (top in (module.partition(".")[0], "cochsep") or _is_own(name))
    ]
    return digest(path), followed


def _is_own(module: str) -> bool:
    path = _source(module)
    return path is not None and not _is_library(module, path)


def code_digest(*objects: object) -> str:
    """Hash the source of the modules that define these objects, and of those that they import.

    Imports are followed within a package, into cochsep, and into files that are not installed. For
    a dotted name, every module along it is hashed. That works even if the name is imported from
    elsewhere, decorated or a ``partial``.
    """
    waiting: list[str] = []
    for item in objects:
        if isinstance(item, str):
            waiting += accumulate(item.split("."), "{}.{}".format)
        elif module := inspect.getmodule(item):
            waiting.append(module.__name__)
    found: dict[str, str] = {}
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], followed = _scan(name)
            waiting += followed
    return digest(found)


@cache
def package_digest() -> str:
    """Hash all of cochsep's source, some of which is imported by name and cannot be followed."""
    return digest(sorted(Path(__file__).parents[1].rglob("*.py")))
