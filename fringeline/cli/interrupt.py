"""Make Ctrl-C and SIGTERM end every command promptly."""

import inspect
import os
import signal
import socket
import sys
import threading
from typing import Any, NoReturn

_GRACE_S = 0.6
noticed = threading.Event()  # stays set even if the KeyboardInterrupt is lost in a finaliser


def handle_interrupts() -> None:
    """Both raise KeyboardInterrupt, so that files are closed tidily.

    Python cannot raise inside a long call into a library, so then a watcher ends the process.
    Recordings, checkpoints and outputs are all written so that this spoils nothing.
    """
    woken, waker = socket.socketpair()
    waker.setblocking(False)

    def interrupt(number: int, frame: object) -> NoReturn:
        noticed.set()
        raise KeyboardInterrupt

    def watch(keep_open: socket.socket) -> None:
        while number := woken.recv(1):
            handler: Any = signal.getsignal(number[0])
            if inspect.unwrap(handler) is interrupt and not noticed.wait(_GRACE_S):
                leave(130)

    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=watch, args=(waker,), name="fringeline-interrupt", daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)


def leave(status: int) -> NoReturn:
    """Exit now. Unloading torch or Dask would take seconds."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
