"""Who may listen where, and the keys that encrypt a link and keep strangers off it."""

import ipaddress
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import zmq
from pydantic import BaseModel, Field, ValidationError

from fringeline.common.errors import FringelineError

_Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class Keys(BaseModel):
    """One lab's CURVE secrets. Whoever has the file may bind and connect; nobody else can."""

    format: int = 1
    listener: _Key
    caller: _Key

    @classmethod
    def create(cls, path: Path) -> None:
        keys = cls(listener=zmq.curve_keypair()[1].decode(), caller=zmq.curve_keypair()[1].decode())
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(keys.model_dump_json(indent=2) + "\n")

    @classmethod
    def read(cls, path: str | Path) -> "Keys":
        try:
            return cls.model_validate_json(Path(path).read_text("utf-8-sig", errors="replace"))
        except ValidationError:  # its text would quote the secrets
            raise FringelineError(f"{path} is not a file that `fringeline keys` made.") from None


@dataclass(frozen=True)
class Access:
    keys: Keys | None = None
    insecure: bool = False

    @classmethod
    def of(cls, keys: str | Path | None, insecure: bool = False) -> "Access":
        return cls(Keys.read(keys) if keys else None, insecure)

    def check(self, endpoint: str) -> None:
        if not (self.keys or self.insecure or _is_local(endpoint)):
            raise FringelineError(
                f"Listening on {endpoint} would show the data to anyone on the network. Use"
                " 127.0.0.1, or make keys with `fringeline keys` and pass --keys, or accept it"
                " with --insecure."
            )


def _is_local(endpoint: str) -> bool:
    scheme, _, address = endpoint.partition("://")
    try:
        return (
            scheme == "ipc"
            or ipaddress.ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
        )
    except ValueError:
        return False
