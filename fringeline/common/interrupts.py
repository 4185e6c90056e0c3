"""Carry Ctrl-C past code that would swallow it, or be left broken by it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Hold back what the handlers of SIGINT and SIGTERM raise, until the block ends.

    Blocks must not be nested, since the inner one would then see no interrupt.

    Yields
    ------
    callable
        Whether an interrupt is waiting, so that the library can be asked to stop.
    """
    raised: list[BaseException] = []

    def holding(handler: Callable[..., Any]) -> Callable[..., None]:
        @wraps(handler)  # by which the command line's watcher still knows its own handler
        def hold(*arguments: Any) -> None:
            try:
                handler(*arguments)
            except BaseException as error:
                raised.append(error)

        return hold

    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # no other runs handlers
                for number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(number)):
                        stack.callback(signal.signal, number, handler)
                        signal.signal(number, holding(handler))
            yield lambda: bool(raised)
    finally:
        if raised:
            raise raised[0] from None
