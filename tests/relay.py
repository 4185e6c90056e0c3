"""A TCP relay on loopback that fails as networks do."""

import math
import socket
import threading
from contextlib import suppress


class Relay:
    """Carries connections to `target`, and cuts each one after `cut_after` bytes."""

    def __init__(self, target, cut_after=math.inf):
        self._target, self._cut_after = int(target.rpartition(":")[2]), cut_after
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._ends, self._dark = [], set()
        self.cut_at = None  # bytes that are lost with their connection, the first time they come
        threading.Thread(target=self._accept, daemon=True).start()

    def go_dark(self):
        """The present connections stay open and carry nothing more, as after a power cut."""
        self._dark.update(self._ends)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._ends.append(near := self._listener.accept()[0])
                try:
                    self._ends.append(far := socket.create_connection(("127.0.0.1", self._target)))
                except ConnectionRefusedError:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target):
        with suppress(OSError):
            moved = 0
            while moved < self._cut_after and (data := source.recv(7000)):
                if (fatal := self.cut_at) and fatal in data:
                    self.cut_at = None
                    break
                if source not in self._dark:
                    target.sendall(data)
                    moved += len(data)
        for end in {source, target} - self._dark:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for end in (self._listener, *self._ends):
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)
