"""Triton kernels for the two recurrences, which would otherwise cost launches at every step."""

import logging
from collections.abc import Callable
from pkgutil import resolve_name

import torch
from torch import Tensor

_log = logging.getLogger(__name__)


class Fused:
    """A function of tensors that runs as one kernel on CUDA, and in plain torch elsewhere.

    Triton is missing on some platforms and needs a C compiler. So on its first call the kernel is
    checked against the plain function, which takes over if it fails or disagrees.
    """

    def __init__(self, plain: Callable[..., Tensor], kernel: str) -> None:
        """``kernel`` is the dotted name of the function that launches it."""
        self.plain, self._kernel = plain, kernel
        self._works: dict[tuple[int, ...], bool] = {}

    def __call__(self, *tensors: Tensor) -> Tensor:
        """Give what the plain function gives."""
        # A kernel is compiled anew for each shape of its later arguments, the first axis aside.
        variant = tuple(size for part in tensors[1:] for size in part.shape[1:])
        if self._works.get(variant) is False or not all(map(self.suits, tensors)):
            return self.plain(*tensors)
        if variant in self._works:
            return self._launch(tensors)
        expected = self.plain(*tensors)
        try:
            close = self._launch(tensors).float().isclose(expected.float(), 1e-2, 1e-6)
            # Paths through equal scores may differ.
            works, cause = bool(close.float().mean() > 0.999), "its result differs"
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            works, cause = False, repr(error)
        if not works:
            _log.warning("%s cannot be used (%s), so that stage is slower.", self._kernel, cause)
        self._works[variant] = works
        return expected

    @staticmethod
    def suits(tensor: Tensor) -> bool:
        """Whether a kernel can take this: real float32 values on a GPU, with no gradient."""
        plain = type(tensor) is Tensor and not tensor.requires_grad
        return plain and tensor.is_cuda and tensor.dtype == torch.float32

    def _launch(self, tensors: tuple[Tensor, ...]) -> Tensor:
        with torch.cuda.device_of(tensors[0]):
            result: Tensor = resolve_name(self._kernel)(*(part.contiguous() for part in tensors))
        return result
