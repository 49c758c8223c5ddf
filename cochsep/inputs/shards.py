"""WebDataset's shards: tar files, each of which is read as the folder that it would unpack to."""

from itertools import compress
from pathlib import Path

from cochsep.errors import AudioError
from cochsep.formats.archives import TAR_SUFFIX, tar_index
from cochsep.formats.tables import column_key
from cochsep.inputs.columns import MIXTURES
from cochsep.inputs.lists import Entry, is_file
from cochsep.store.stamps import stamp_if_there


def is_shard(path: Path) -> bool:
    """Say whether a file is a tar file with something in it. Any other is refused when read."""
    try:
        return (
            path.name.lower().endswith(TAR_SUFFIX)
            and is_file(path)
            and any(tar_index(path).members)
        )
    except OSError:
        return False


def member_paths(shard: Path) -> list[Path]:
    """List a shard's files in their order on the disk."""
    return [shard / name for name in tar_index(shard).members if name]


def one_field(shard: Path, entries: list[Entry], column: str | None) -> list[Entry]:
    """Choose among a sample's recordings as among a table's columns.

    ``u7.noisy.flac`` is the field ``noisy`` of the sample ``u7``. Where no field is asked for, and
    none holds mixtures, all recordings are kept.
    """
    names = [(entry.path.parent, *entry.path.name.split(".")) for entry in entries]
    samples = [name[:2] for name in names]
    fields = [column_key(".".join(map(str, name[2:-1])) or str(name[-1])) for name in names]
    if column is not None and len({*samples}) < len(samples):
        if column_key(column) not in fields:
            choices = " or ".join(f"column={field}" for field in list(dict.fromkeys(fields))[:8])
            raise AudioError(f"{shard}: has no recordings named *.{column}.*. Choose {choices}.")
        return [e for e, field in zip(entries, fields, strict=True) if field == column_key(column)]
    is_mixture = [bool(MIXTURES.fullmatch(field)) for field in fields]
    has_references = len({*samples}) < len(samples) and any(is_mixture)
    return list(compress(entries, is_mixture)) if has_references else entries


def damage(shard: Path) -> list[Entry]:
    """Give a failed input for a shard that may have lost members, and nothing for a whole one."""
    if (index := tar_index(shard)).is_whole:
        return []
    problem = (
        f"{shard}: is cut short, damaged or joined to another file after its member "
        f"{next(reversed(index.members))}. Copy it again."
    )
    return [Entry(shard, problem=problem)]


def is_unpacked(shard: Path) -> bool:
    """Say whether all of a shard's files also lie beside it, or in a folder of its name."""
    members = tar_index(shard).members.items()
    return any(
        all(
            (one := stamp_if_there(home / name)) and one.bytes == size
            for name, (_, size, _) in members
        )
        for home in (shard.parent, shard.with_suffix(""))
    )
