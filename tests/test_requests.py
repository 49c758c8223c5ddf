"""A finished run is known by its keys and by every byte of its data."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cochsep.corpora import checksums
from cochsep.corpora.checksums import data_fingerprint, sampled_fingerprint
from cochsep.errors import OwnershipError
from cochsep.runs import Product, Run
from cochsep.settings.keys import key
from cochsep.settings.verbs import TrainKeys
from cochsep.store.atomic import write_json
from cochsep.store.folder import Folder
from cochsep.store.requests import Keys, read_record

RESULT = Product("result.txt", (), "another result")


@dataclass(frozen=True)
class Group:
    width: int = 1


@dataclass(frozen=True)
class LaterGroup(Group):
    depth: int = 2


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    group: Group = field(default_factory=Group)
    corpus: str = key("data", "data")


@dataclass(frozen=True)
class Later(Settings):
    group: LaterGroup = field(default_factory=lambda: LaterGroup(depth=3))
    added: LaterGroup = field(default_factory=LaterGroup)
    tier: str | None = None
    noise: str | None = key(role="data")


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/a.wav").write_bytes(bytes(20_000))
    return Path("data/a.wav")


def start(settings):
    return Run("train", [TrainKeys(output=Path("out"), cache=None), settings], RESULT)


def was_finished(run):
    with run.claim(finished=lambda record: True) as finished:
        if not finished:
            with run.finishing() as (new, _):
                (new / RESULT.result).write_text("result")
    return finished


def change(path, place):
    """Change a byte, and put the file's times back."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_key_that_was_added_at_its_default_changes_no_request():
    assert not was_finished(start(Settings()))
    assert was_finished(start(Later()))
    assert Keys("train", [Later()]).match(read_record(Path("out/run.json"))["config"])


@pytest.mark.parametrize(
    "keys",
    [
        {"seed": 1},
        {"group": LaterGroup(2, 3)},
        {"group": LaterGroup(1, 2)},
        {"added": LaterGroup(width=5)},
        {"tier": "phones"},
        {"noise": "data"},
    ],
)
def test_any_other_value_makes_another_request(keys):
    was_finished(start(Settings()))
    assert not Keys("train", [Later(**keys)]).match(read_record(Path("out/run.json"))["config"])
    with pytest.raises(OwnershipError, match="another result"):
        was_finished(start(Later(**keys)))


@pytest.fixture
def _as_if_large(monkeypatch):
    monkeypatch.setattr(checksums, "_SAMPLED_BYTES", 0)
    monkeypatch.setattr(checksums, "_LEAST_REMEMBERED_BYTES", 0)


@pytest.mark.usefixtures("_as_if_large")
def test_the_first_releases_fingerprint_counts_until_a_file_is_modified(recording):
    run = start(Settings())
    run.fingerprint = sampled_fingerprint({"corpus": "data"}, float("inf"))
    assert run.fingerprint != start(Settings()).fingerprint
    was_finished(run)
    assert was_finished(start(Settings()))
    change(recording, 0)
    os.utime(recording, (Path("out/run.json").stat().st_mtime + 1,) * 2)
    with pytest.raises(OwnershipError):
        was_finished(start(Settings()))


@pytest.mark.usefixtures("_as_if_large")
@pytest.mark.parametrize("settled_ns", [-(10**9), 10**12])
def test_every_byte_counts_and_a_settled_file_is_read_once(recording, monkeypatch, settled_ns):
    reads, sha256 = [], checksums.file_sha256
    monkeypatch.setattr(checksums, "_SETTLED_NS", settled_ns)
    monkeypatch.setattr(checksums, "file_sha256", lambda p: reads.append(p) or sha256(p))
    found = set()
    for place in (0, 10_000, -1):
        before_ns = recording.stat().st_ctime_ns
        change(recording, place)
        while recording.stat().st_ctime_ns == before_ns:  # The file system's clock must tick.
            recording.chmod(0o644)
        found |= {data_fingerprint({"corpus": "data"}, Path("cache")) for _ in range(2)}
    assert (len(found), len(reads)) == (3, 3 if settled_ns < 0 else 6)
    assert data_fingerprint({"corpus": "data"}) in found


@pytest.mark.parametrize("source", ["s2", "s2_anechoic"])
def test_the_sources_beside_one_kind_of_mixture_count(source):
    for folder in ("mix", source):
        Path("tt", folder).mkdir(parents=True)
        Path("tt", folder, "s1_a.wav").write_bytes(b"sound")
    before = data_fingerprint({"mixtures": "tt/mix"})
    change(Path("tt", source, "s1_a.wav"), 0)
    assert data_fingerprint({"mixtures": "tt/mix"}) != before


def test_an_optional_file_grows_until_the_user_changes_it():
    folder, curve = Folder(Path("out"), "train"), Path("out/curve.json")
    for steps in range(4):
        with folder.writing(optional=True) as new:
            write_json(new / curve.name, steps)
        if steps == 1:
            assert curve.read_text() == "1\n"
            curve.write_text("mine")
    assert curve.read_text() == "mine"
