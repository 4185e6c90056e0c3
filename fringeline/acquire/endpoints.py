"""Bind and connect sockets, with errors that a user can act on."""

import ipaddress
from typing import Any

import zmq

from fringeline.errors import FringelineError

FRAMES = "tcp://127.0.0.1:5555"
RESULTS = "tcp://127.0.0.1:5556"
ANY_PORT = "tcp://127.0.0.1:*"
Socket = zmq.Socket[Any]


def _is_local(endpoint: str) -> bool:
    scheme, _, address = endpoint.partition("://")
    if scheme != "tcp":
        return scheme in ("ipc", "inproc")
    try:
        return ipaddress.ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return False


def _prepare(socket: Socket, endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    port = address.rpartition(":")[2]
    valid_port = port == "*" or (port.isdecimal() and int(port) < 65536)
    if scheme not in ("tcp", "ipc") or (scheme == "tcp" and not (":" in address and valid_port)):
        raise FringelineError(f"{endpoint!r} is not an endpoint; one looks like {FRAMES}.")
    socket.ipv6 = "[" in endpoint
    return endpoint.replace("//localhost:", "//127.0.0.1:")


def bind(socket: Socket, endpoint: str, insecure: bool = False) -> str:
    """Listen, and return the endpoint with its real port."""
    endpoint = _prepare(socket, endpoint)
    if not (insecure or _is_local(endpoint)):
        raise FringelineError(
            f"Listening on {endpoint} would show the data to anyone on the network."
            " Use 127.0.0.1, or accept that with --insecure."
        )
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise FringelineError(
            f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}."
        ) from error
    return str(socket.getsockopt_string(zmq.LAST_ENDPOINT))


def connect(socket: Socket, endpoint: str) -> str:
    endpoint = _prepare(socket, endpoint)
    socket.reconnect_ivl = 50
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        raise FringelineError(
            f"Cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}."
        ) from error
    return endpoint
