"""Keep compiled loops on disk, and notice a start that has none."""

import gc
import inspect
import logging
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache

log = logging.getLogger(__name__)
_found = Counter[bool]()  # loops that were asked for, by whether the cache had them
on_cold_start: list[
    Callable[[], None]
] = []  # taken out and called, if most loops have to be compiled


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, made safe against a full disk, other processes and other files' changes."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """numba looks only at the kernel's own file, and not at those of the kernels it calls."""
        stamps = (path.stat() for path in sorted(_sources(self._py_func)))
        return *super()._index_key(sig, codegen), tuple((s.st_mtime, s.st_size) for s in stamps)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        # Two processes that save different signatures at once may pick the same file.
        if found and tuple(found.signature.args) != tuple(getattr(sig, "args", sig)):
            found = None
        _found[found is not None] += 1
        if on_cold_start and _found[False] > _found[True]:
            on_cold_start.pop()()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            warn_uncached()


def open_cache(function: Callable[..., Any]) -> KernelCache | None:
    """Return a function's cache, if it can have one. No shared folder stands in: it holds code."""
    try:
        store = KernelCache(function)
    except RuntimeError:  # numba found no folder to write to
        store = None
    # For a user with no home, "~" is a folder in the current one, which may be anyone's.
    if store is None or store.cache_path.startswith("~"):
        warn_uncached()
        return None
    return store


@cache
def _sources(kernel: Any) -> set[Path]:
    """Return the files of a kernel and of all the functions in its package that it leads to."""
    functions, package = [kernel], kernel.__module__.partition(".")[0]
    for function in functions:
        named = (function.__globals__.get(name) for name in function.__code__.co_names)
        for called in map(inspect.unwrap, filter(callable, named)):
            ours = inspect.isfunction(called) and called.__module__.startswith(package)
            if ours and called not in functions:
                functions.append(called)
    return {Path(function.__code__.co_filename) for function in functions}


@cache
def warn_uncached() -> None:
    log.warning(
        "Compiled code cannot be cached, so every start is slow."
        " Set NUMBA_CACHE_DIR to a folder that only you can write to."
    )


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """The compiler makes so many objects that collecting them would take an eighth of its time."""

    def __init__(self) -> None:
        self._was_on: list[bool] = []

    def on_start(self, _: Any) -> None:
        self._was_on.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: Any) -> None:
        if self._was_on.pop():
            gc.enable()


event.register("numba:compile", _PausedCollector())
