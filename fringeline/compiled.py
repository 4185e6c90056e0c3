"""The one way that loops are compiled: cached on disk, and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Every fast-math freedom except "no NaN" and "no infinity": NaN marks a missing pixel.
_FAST = {"contract", "reassoc", "arcp", "nsz", "afn"}


def kernel(function: _Function) -> _Function:
    compiled = njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")(function)
    return cast(_Function, compiled)


def leaf(function: _Function) -> _Function:
    """A kernel that allocates nothing. Its slices then cost no atomic reference counts."""
    compiled = njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy", _nrt=False)
    return cast(_Function, compiled(function))
