"""The errors that cochsep raises for causes that a user can fix."""

import re

# Control characters except tab and newline, bidirectional overrides, and bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that would act on a terminal, as Python does."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class CochsepError(Exception):
    """Any error that a user can fix, such as a bad recording, setting or model.

    Args:
        message: Names the cause and, where there is one, the remedy.

    Example:
        >>> from cochsep import CochsepError, Separator
        >>> try:
        ...     Separator.load(model="nowhere", device="cpu")
        ... except CochsepError as error:
        ...     print(error)
        nowhere: does not exist. Give a folder that `cochsep train` wrote.
    """


class AudioError(CochsepError, ValueError):
    """A recording, or the pitch supplied with it, cannot be used."""


class CacheError(CochsepError):
    """The cache's folder cannot be used."""


class ConfigError(CochsepError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class CorpusError(CochsepError):
    """A corpus or a folder of mixtures cannot serve the request."""


class DependencyError(CochsepError):
    """A library that the request needs is missing or does not load."""


class ModelError(CochsepError):
    """A model is missing or damaged, or could not be fitted."""


class OwnershipError(ConfigError):
    """Writing the output would destroy a file that is the user's."""
