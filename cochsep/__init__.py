"""Auditory speech separation as batched PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from cochsep.errors import CochsepError

if TYPE_CHECKING:
    from cochsep.extractor import FeatureExtractor
    from cochsep.separator import Separation, Separator

__all__ = ["CochsepError", "FeatureExtractor", "Separation", "Separator"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts without torch.
    if name not in __all__:
        raise AttributeError(f"module 'cochsep' has no attribute {name!r}")
    module = "extractor" if name == "FeatureExtractor" else "separator"
    return getattr(import_module(f"cochsep.{module}"), name)
