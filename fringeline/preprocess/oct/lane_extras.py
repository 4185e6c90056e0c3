"""What the loops over B-scans need beyond `common.lanes`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fringeline.common.compiled import inline
from fringeline.common.lanes import WIDTH, Lanes, where

LANE = np.arange(WIDTH, dtype=np.float32)  # each lane's number
_F = np.float32
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _BIAS = 23, 127  # of a float32
_LN_2 = _F(np.log(2))


@intrinsic
def _two_to(_: Any, lanes: Any) -> Any:
    """Return 2 to whole powers. That of -127 gives 0, and that of 128 infinity."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _INTEGERS), _INTEGERS(_BIAS))
        return builder.bitcast(builder.shl(biased, _INTEGERS(_MANTISSA_BITS)), values[0].type)

    return lanes(lanes), emit


@inline
def exp(values: Lanes) -> Lanes:
    """Return e to these powers, to a few units in the last place.

    It is exactly 1 for 0, and NaN stays.
    """
    held = min(max(values, -_BIAS * _LN_2), (_BIAS + 1) * _LN_2)
    power = np.floor(where(held == held, held, 0) * (1 / _LN_2) + 0.5)
    r = held - power * _LN_2
    late = 1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))
    return (1 + r * (1 + r * (1 / 2 + r * late))) * _two_to(power)
