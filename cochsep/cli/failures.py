"""Errors that a user can fix, and the one-line message for each."""

from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from cochsep.errors import CochsepError
from cochsep.runtime.address_space import is_nearly_full, too_little

EXPECTED = (CochsepError, HydraException, OmegaConfBaseException, YAMLError, OSError)


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Name the cause if memory runs out, which at a ``ulimit`` can show as any error."""
    try:
        yield
    except (CochsepError, HydraException):
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or is_nearly_full(error)):
            raise
        raise too_little() from error


def one_line(error: BaseException) -> str:
    """Name the cause and, where it is known, the remedy."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, HydraException) and error.__cause__ and not str(error):
        return one_line(error.__cause__)
    lines = str(error).strip().splitlines() or [type(error).__name__]
    if isinstance(error, CochsepError | YAMLError):
        return " ".join(map(str.strip, lines))
    if not isinstance(error, EXPECTED):
        return f"{type(error).__name__}: {lines[0]}"
    if own := lines[0].partition("ConfigError raised while resolving interpolation: ")[2]:
        return own
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no {error.missing_cfg_file}. Choose from: {', '.join(error.options)}."
    if len(lines) > 1 and lines[1].startswith("To append"):
        return f"{lines[0].split(chr(39))[1]} is not a setting. `cochsep VERB --help` lists them."
    if lines[0].startswith("Ambiguous value"):
        return f"{lines[0]}. Add -m to sweep it, or write a list as [1,4]."
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"{error.full_key}: {lines[0]}"
    return lines[0]
