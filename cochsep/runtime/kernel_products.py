"""Matrix products for Triton kernels: on tensor cores, but exact to about a millionth."""

import triton
import triton.language as tl


@triton.jit
def _parts(values: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Split float32 into the 11 leading bits, which TF32 holds, and the rest."""
    leading = (values.to(tl.int32, bitcast=True) & -0x2000).to(tl.float32, bitcast=True)
    return leading, values - leading


@triton.jit
def add_product(left: tl.tensor, right: tl.tensor, total: tl.tensor) -> tl.tensor:
    """Give ``total + left @ right`` from three products in TF32, for finite values.

    Triton's own ``tf32x3`` also provides for infinities, which takes several times as long.
    """
    left_leading, left_rest = _parts(left)
    right_leading, right_rest = _parts(right)
    total = tl.dot(left_rest, right_leading, total, input_precision="tf32")
    total = tl.dot(left_leading, right_rest, total, input_precision="tf32")
    return tl.dot(left_leading, right_leading, total, input_precision="tf32")
