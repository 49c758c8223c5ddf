"""What a run says about the software that it used."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version

_LIBRARIES = (
    *("cochsep", "torch", "torchaudio", "numpy", "av", "safetensors"),
    *("scikit-learn", "praat-parselmouth", "cuml-cu13", "triton", "pystoi", "scipy", "hydra-core"),
)


@cache
def installed_version(name: str) -> str | None:
    """Give a distribution's version without importing it, or ``None`` if it is not installed."""
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def library_versions() -> dict[str, str]:
    """Give the versions of Python and of the installed libraries that can affect a result."""
    found = {name: found for name in _LIBRARIES if (found := installed_version(name))}
    return {"python": platform.python_version(), **found}
