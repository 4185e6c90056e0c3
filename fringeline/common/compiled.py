"""The one way that loops are compiled: free of the GIL, and cached on disk where that is safe."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

log = logging.getLogger(__name__)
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


def kernel(function: _Function) -> _Function:
    """Compile a function with numba on its first call."""
    return _compile(function)


def inner_loop(function: _Function) -> _Function:
    """Compile a kernel that allocates nothing, so its slices cost no atomic reference counts."""
    return _compile(function, _nrt=False)


def inline(function: _Function) -> _Function:
    """Make a function that allocates nothing a part of the kernels that call it."""
    return cast(_Function, register_jitable(**_OPTIONS, _nrt=False)(function))


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, except that a full disk costs time and does not end the run."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            _warn_uncached()


def _compile(function: _Function, **options: bool) -> _Function:
    """Compile a function with numba, and cache it on disk as `cache=True` does.

    The cache holds code, so no shared folder ever stands in for it.
    """
    compiled = njit(**_OPTIONS, **options, nogil=True)(function)
    try:
        store = _OptionalCache(function)
    except RuntimeError:  # numba found no folder to write to
        store = None
    # For a user with no home, "~" is a folder in the current one, which may be anyone's.
    if store is None or store.cache_path.startswith("~"):
        _warn_uncached()
    else:
        compiled._cache = store
    return cast(_Function, compiled)


@cache
def _warn_uncached() -> None:
    log.warning(
        "Compiled code cannot be cached, so every start is slow."
        " Set NUMBA_CACHE_DIR to a folder that only you can write to."
    )
