"""The one way that loops are compiled: free of the GIL, and cached on disk where that is safe."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import register_jitable

from fringeline.common.compile_cache import open_cache

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Every fast-math freedom except "no NaN" and "no infinity": NaN marks a missing pixel.
_FAST = {"contract", "reassoc", "arcp", "nsz", "afn"}
# A call that is not inlined goes to other code when freshly compiled than when read from the
# cache, so that the very first run would round differently from all later ones.
_OPTIONS = {
    "fastmath": _FAST,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}
signed = cast(Callable[[Any], int], np.int64)  # in a kernel, `int` leaves an unsigned value so


def kernel(function: _Function) -> _Function:
    """Compile a function with numba on its first call."""
    return _compile(function)


def inner_loop(function: _Function) -> _Function:
    """Compile a kernel that allocates nothing, so its slices cost no atomic reference counts."""
    return _compile(function, _nrt=False)


def inline(function: _Function) -> _Function:
    """Make a function that allocates nothing a part of the kernels that call it."""
    return cast(_Function, register_jitable(**_OPTIONS, _nrt=False)(function))


def _compile(function: _Function, **options: bool) -> _Function:
    compiled = njit(**_OPTIONS, **options, nogil=True)(function)
    if store := open_cache(function):
        compiled._cache = store
    return cast(_Function, compiled)
