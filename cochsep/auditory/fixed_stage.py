"""The base of the modules that have coefficients, and learn nothing."""

from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

Conversion = Callable[[Tensor], Tensor]


def keeping_precision(convert: Conversion, values: Tensor) -> Tensor:
    """Follow a module's conversion to its device, and to no other type than float32."""
    converted = convert(values)
    keeps = converted.dtype in (values.dtype, torch.float32)
    return converted if keeps else values.to(converted.device)


class FixedStage(nn.Module):
    """A module that follows ``.to()``, ``.half()`` and the like, without rounding its coefficients.

    Half precision could not hold a filter's skirts, and has no FFT on most devices. So the work is
    done in float32, or in float64 for such input, and only the result takes the module's type.
    """

    _result_type = torch.float32

    def _apply(self, fn: Conversion, recurse: bool = True) -> Self:
        self._result_type = fn(torch.empty(0, dtype=self._result_type, device="cpu")).dtype
        super()._apply(partial(keeping_precision, fn), recurse)  # type: ignore[no-untyped-call]
        return self

    def as_result(self, values: Tensor) -> Tensor:
        """Give values the type that the module was converted to, if it was."""
        return values if self._result_type == torch.float32 else values.to(self._result_type)
