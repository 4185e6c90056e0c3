"""One socket with all that it needs, and errors that a user can act on."""

import socket
from contextlib import ExitStack
from typing import Any

import zmq

from fringeline.acquire.access import Access
from fringeline.errors import FringelineError

FRAMES = "tcp://127.0.0.1:5555"
RESULTS = "tcp://127.0.0.1:5556"
ANY_PORT = "tcp://127.0.0.1:*"
SHORT_MESSAGE = 1 << 16  # the limit where a peer has only acknowledgements or commands to send


class Port:
    """A bound or connected socket in a context of its own. Keywords are socket options."""

    def __init__(
        self, kind: int, endpoint: str, access: Access, bind: bool, **options: Any
    ) -> None:
        self.endpoint = _checked(endpoint)
        if bind:
            access.check(self.endpoint)
        with ExitStack() as cleanup:
            context = zmq.Context()
            cleanup.callback(context.term)
            if access.keys:
                options |= _curve_options(context, access, bind, cleanup)
            self.socket: zmq.Socket[Any] = context.socket(kind)
            cleanup.callback(self.socket.close)
            for name, value in (
                {"linger": 0, "reconnect_ivl": 50, "ipv6": "[" in endpoint} | options
            ).items():
                setattr(self.socket, name, value)
            try:
                (self.socket.bind if bind else self.socket.connect)(self.endpoint)
            except zmq.ZMQError as error:
                doing, reason = (
                    "listen on" if bind else "connect to",
                    zmq.strerror(error.errno or 0),
                )
                raise FringelineError(f"Cannot {doing} {endpoint}: {reason}.") from error
            if bind:
                self.endpoint = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)
            self.close = cleanup.pop_all().close


def free_endpoint() -> str:
    """A loopback endpoint that nobody listens on just now, for another process to bind."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _checked(endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    port = address.rpartition(":")[2]
    valid_port = port == "*" or (port.isdecimal() and int(port) < 65536)
    if scheme not in ("tcp", "ipc") or (scheme == "tcp" and not (":" in address and valid_port)):
        raise FringelineError(f"{endpoint!r} is not an endpoint; one looks like {FRAMES}.")
    return endpoint.replace("//localhost:", "//127.0.0.1:")


def _curve_options(context: Any, access: Access, bind: bool, cleanup: ExitStack) -> dict[str, Any]:
    assert access.keys
    listener, caller = access.keys.listener.encode(), access.keys.caller.encode()
    if not bind:
        public = {
            "curve_publickey": zmq.curve_public(caller),
            "curve_serverkey": zmq.curve_public(listener),
        }
        return {"curve_secretkey": caller, **public}
    from zmq.auth.thread import ThreadAuthenticator

    guard = ThreadAuthenticator(context)
    guard.configure_curve_callback("fringeline", access.keys)
    guard.start()
    cleanup.callback(guard.stop)  # runs after the socket has closed
    return {"curve_secretkey": listener, "curve_server": True, "zap_domain": b"fringeline"}
