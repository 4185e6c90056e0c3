"""A camera that sends from a process of its own, since makers' libraries wait with the GIL held.

The two sides exchange lines of JSON. The child is told what to open and then each new exposure,
and ends when its input does. It tells of its endpoint, its exposure, its log and its errors.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from fringeline.acquire.cameras import CameraSettings, open_camera
from fringeline.acquire.cameras.base import Dials
from fringeline.acquire.stream.control import Exposure
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.acquire.stream.pacing import send_paced, thinned
from fringeline.acquire.stream.sender import Sender
from fringeline.common.errors import FringelineError, needs_extra

log = logging.getLogger(__name__)
_CLOSING_S = 15  # for a camera to be put back as it was found


class CameraProcess:
    """Sends a camera's frames at up to `fps`, from `start` until it is closed.

    Attributes
    ----------
    exposure
        What the camera has, as it rounded it.
    """

    def __init__(self, kind: str, which: str, settings: CameraSettings, fps: float | None) -> None:
        values = {name: value for name, value in vars(settings).items() if name != "attend"}
        self._order = {"kind": kind, "which": which, "settings": values, "fps": fps or 0}
        self._answer, self._failure = Future[str](), ""
        self.exposure = Exposure()

    def start(self) -> str:
        """Open the camera, and return the endpoint of its frames."""
        command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self._listener = threading.Thread(target=self._listen, name="fringeline-camera")
        self._listener.start()
        self._tell(self._order)
        return self._answer.result()

    def expose(self, exposure: Exposure) -> "Future[str]":
        """Ask for a change. If the camera refuses, it goes on as before."""
        self._answer = Future()
        self._tell(exposure.model_dump())
        return self._answer

    def is_spent(self, finished: int) -> bool:
        """A camera never runs out, but it may fail."""
        if self._failure:
            raise FringelineError(self._failure)
        return False

    def _tell(self, message: dict[str, Any]) -> None:
        assert self._child.stdin
        with suppress(OSError):  # the listener reports a child that has gone
            print(json.dumps(message), file=self._child.stdin)

    def _listen(self) -> None:
        failure = "The camera's library has crashed."
        for message in map(json.loads, self._child.stdout or ()):
            if "log" in message:
                log.log(message["level"], "%s", message["log"])
            elif "failed" in message:
                failure = message["failed"]
            elif "refused" in message:
                self._answer.set_exception(FringelineError(message["refused"]))
            else:
                self.exposure = Exposure.model_construct(**message["exposure"])  # it may be 0
                self._answer.set_result(message["endpoint"])
        self._failure = failure
        if not self._answer.done():
            self._answer.set_exception(FringelineError(failure))

    def close(self) -> None:
        assert self._child.stdin
        with self._child:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._child.stdin.close()
                self._child.wait(_CLOSING_S)
            self._child.kill()
            self._listener.join()


class _Child(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        # What a maker's library prints must not get among the messages.
        self._out = os.fdopen(os.dup(1), "w", 1)
        os.dup2(2, 1)
        self._orders = SimpleQueue[dict[str, Any] | None]()
        self._orders.put({})  # the first answer says that the camera is open

    def say(self, **message: Any) -> None:
        with suppress(OSError):
            self._out.write(json.dumps(message) + "\n")

    def emit(self, record: logging.LogRecord) -> None:
        self.say(log=record.getMessage(), level=record.levelno)

    def _read(self) -> None:
        for line in sys.stdin:
            self._orders.put(json.loads(line))
        self._orders.put(None)

    def _attend(self, dials: Dials) -> bool:
        if self._orders.empty():
            return False
        if (order := self._orders.get()) is None:
            return True
        try:
            now = dials(order.get("exposure_ms"), order.get("gain"))
        except FringelineError as error:
            self.say(refused=str(error))
        else:
            self.say(exposure=now, endpoint=self._sender.endpoint)
        return False

    def send(self, kind: str, which: str, settings: dict[str, Any], fps: float) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        wanted = CameraSettings(**settings, attend=self._attend)
        with (
            Sender(ANY_PORT) as self._sender,
            needs_extra(kind),
            open_camera(kind, which, wanted) as frames,
        ):
            send_paced(self._sender, thinned(self._sender, frames, fps), 0)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent says when to end
    logging.getLogger("fringeline").addHandler(child := _Child())
    logging.getLogger("fringeline").setLevel(logging.INFO)
    try:
        child.send(**json.loads(sys.stdin.readline()))
    except FringelineError as error:
        child.say(failed=str(error))
    os._exit(0)  # the camera is closed, and the thread that reads the input cannot be joined


if __name__ == "__main__":
    _main()
