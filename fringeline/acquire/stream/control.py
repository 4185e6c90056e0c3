"""Commands from a viewer to a running pipeline. No command has a place for a path."""

import json
from collections.abc import Callable
from typing import Annotated, Literal

import zmq
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.endpoints import SHORT_MESSAGE, Port
from fringeline.choices import OctDenoiser, PhaseDenoiser
from fringeline.common.errors import FringelineError


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid")
    do: Literal["take_reference", "find_carrier", "start_recording", "stop_recording", "spectrum"]


class Configure(BaseModel):
    """Only the fields that are given change."""

    model_config = ConfigDict(extra="forbid")
    do: Literal["configure"] = "configure"
    denoise: Literal[PhaseDenoiser, OctDenoiser] | None = None
    unwrap: str | None = None
    speckle_sigma: float | None = None
    refocus_um: float | None = None
    wavelength_nm: float | None = None
    pixel_um: float | None = None


Command = Action | Configure
_COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="do")])


def _beside(results: str, port: str) -> str:
    """The control endpoint that belongs to a results endpoint."""
    if results.startswith("ipc"):
        return f"{results}.control"
    return f"{results.rpartition(':')[0]}:{port}"


class ControlServer:
    """Listens beside the results' endpoint, under the same access rules."""

    def __init__(self, results: str, access: Access) -> None:
        beside = _beside(results, "*")
        self._port = Port(zmq.REP, beside, access, bind=True, maxmsgsize=SHORT_MESSAGE, rcvhwm=16)
        self.endpoint, self.close = self._port.endpoint, self._port.close

    def serve(self, apply: Callable[[Command], None]) -> None:
        """Answer one command, if one is waiting."""
        if not self._port.socket.poll(0):
            return
        answer: dict[str, object] = {"ok": True}
        try:
            apply(_COMMAND.validate_json(self._port.socket.recv_multipart()[0]))
        except ValidationError as error:
            answer = {"ok": False, "error": f"Not a command: {error.errors()[0]['msg']}."}
        except (FringelineError, OSError) as error:
            answer = {"ok": False, "error": str(error)}
        self._port.socket.send_json(answer)


class ControlClient:
    """Never waits: `answer` gives what has come back so far."""

    def __init__(self, results: str, announced: str, access: Access) -> None:
        # Only the port is taken from the announcement, so a peer cannot send us to another host.
        endpoint = _beside(results, announced.rpartition(":")[2])
        self._port = Port(
            zmq.DEALER, endpoint, access, bind=False, maxmsgsize=SHORT_MESSAGE, sndhwm=16
        )
        self.announced, self.close = announced, self._port.close

    def send(self, command: Command) -> None:
        text = command.model_dump_json(include={"do", *command.model_fields_set})
        try:
            self._port.socket.send_multipart([b"", text.encode()], zmq.NOBLOCK)
        except zmq.Again as error:
            raise FringelineError("The pipeline does not answer.") from error

    def answer(self, timeout_s: float = 0) -> str | None:
        """The next reply: empty if the command worked, else why not. None if there is none yet."""
        if not self._port.socket.poll(int(timeout_s * 1e3)):
            return None
        return str(json.loads(self._port.socket.recv_multipart()[-1]).get("error", ""))
