"""Commands from a viewer to a running pipeline."""

import json
from typing import Self

import zmq
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.endpoints import SHORT_MESSAGE, Port
from fringeline.common.camera_image import CAMERA_IMAGE, Viewport
from fringeline.common.errors import FringelineError

CONFIGURE = "configure"
START_RECORDING, STOP_RECORDING = "start_recording", "stop_recording"
DESCRIBE, SAVE_SETTINGS, SET_CAMERA = "describe", "save_settings", "set_camera"


class Exposure(BaseModel):
    """What a peer may change of a camera. None leaves it as it is."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    exposure_ms: PositiveFloat | None = None
    gain: float | None = None


class Request(BaseModel):
    """A command by name. `configure` alone has further keys: the settings that are to change."""

    model_config = ConfigDict(extra="allow")
    do: str
    view: Viewport | None = None  # for the camera's image
    camera: Exposure | None = None  # for `set_camera`

    @model_validator(mode="after")
    def _bare(self) -> Self:
        if self.model_extra and self.do != CONFIGURE:
            raise ValueError(f"{self.do} takes no {', '.join(self.model_extra)}")
        if (self.view and self.do != CAMERA_IMAGE) or bool(self.camera) != (self.do == SET_CAMERA):
            raise ValueError(f"view goes with {CAMERA_IMAGE}, and camera with {SET_CAMERA}")
        return self


def _beside(results: str, port: str) -> str:
    """The control endpoint that belongs to a results endpoint."""
    if results.startswith("ipc"):
        return f"{results}.control"
    return f"{results.rpartition(':')[0]}:{port}"


class ControlServer:
    """Listens under the same access rules as the results do, by default on a free port beside them.

    Each request that `take` gives must get its `answer` before another is taken.
    """

    def __init__(self, results: str, access: Access, endpoint: str | None = None) -> None:
        endpoint = endpoint or _beside(results, "*")
        if endpoint.startswith("ipc") != results.startswith("ipc"):
            raise FringelineError("The endpoints for results and control must both be tcp or ipc.")
        self._port = Port(zmq.REP, endpoint, access, bind=True, maxmsgsize=SHORT_MESSAGE, rcvhwm=16)
        self.endpoint, self.close = self._port.endpoint, self._port.close

    def take(self) -> Request | None:
        """Return the next request, if a well-formed one is waiting."""
        if not self._port.socket.poll(0):
            return None
        try:
            return Request.model_validate_json(self._port.socket.recv_multipart()[0])
        except ValidationError as error:
            problem = error.errors()[0]
            where = f" ({problem['loc'][-1]})" if problem["loc"] else ""
            self.answer(f"Not a command: {problem['msg']}{where}.")
            return None

    def answer(self, refusal: str | None = None) -> None:
        self._port.socket.send_json({"ok": False, "error": refusal} if refusal else {"ok": True})


class ControlClient:
    """Never waits: `answer` gives what has come back so far."""

    def __init__(self, results: str, announced: str, access: Access) -> None:
        # Only the port is taken from the announcement, so a peer cannot send us to another host.
        local = results.startswith("ipc") and announced.startswith("ipc")
        endpoint = announced if local else _beside(results, announced.rpartition(":")[2])
        self._port = Port(
            zmq.DEALER, endpoint, access, bind=False, maxmsgsize=SHORT_MESSAGE, sndhwm=16
        )
        self.announced, self.close = announced, self._port.close

    def send(self, do: str, **settings: object) -> None:
        text = json.dumps({"do": do, **settings})
        try:
            self._port.socket.send_multipart([b"", text.encode()], zmq.NOBLOCK)
        except zmq.Again as error:
            raise FringelineError("The pipeline does not answer.") from error

    def answer(self, timeout_s: float = 0) -> str | None:
        """The next reply: empty if the command worked, else why not. None if there is none yet."""
        if not self._port.socket.poll(int(timeout_s * 1e3)):
            return None
        return str(json.loads(self._port.socket.recv_multipart()[-1]).get("error", ""))
