"""Auditory speech separation as batched PyTorch."""

from typing import TYPE_CHECKING

from cochsep.errors import CochsepError

if TYPE_CHECKING:
    from cochsep.separator import Separation, Separator

__all__ = ["CochsepError", "Separation", "Separator"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts without torch.
    if name not in __all__:
        raise AttributeError(f"module 'cochsep' has no attribute {name!r}")
    from cochsep import separator

    return getattr(separator, name)
