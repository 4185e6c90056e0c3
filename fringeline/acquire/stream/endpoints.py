"""One socket with all that it needs, and errors that a user can act on."""

import errno
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

import zmq
from zmq.utils import z85

from fringeline.acquire.stream.access import Access
from fringeline.common.errors import FringelineError

FRAMES = "tcp://127.0.0.1:5555"
RESULTS = "tcp://127.0.0.1:5556"
ANY_PORT = "tcp://127.0.0.1:*"
SHORT_MESSAGE = 1 << 16  # the limit where a peer has only acknowledgements or commands to send
# The system gives up on a peer that has lost its power or its network within about ten seconds.
# ZeroMQ's own heartbeats would also hang up on a peer that is only paused.
_DEFAULTS = {
    "linger": 0,
    "reconnect_ivl": 50,
    "connect_timeout": 3000,
    "tcp_keepalive": 1,
    "tcp_keepalive_idle": 3,
    "tcp_keepalive_intvl": 1,
    "tcp_keepalive_cnt": 7,
    "tcp_maxrt": 10_000,
}


class Port:
    """A bound or connected socket. Other keywords are socket options.

    `monitor` gives the socket's events of the kinds in `watch`. The socket has a context of its
    own, unless it shares that of a port `beside` it, which must be closed after it.
    """

    def __init__(
        self,
        kind: int,
        endpoint: str,
        access: Access,
        bind: bool,
        watch: int = 0,
        beside: "Port | None" = None,
        **options: Any,
    ) -> None:
        self.endpoint = _checked(endpoint)
        if bind:
            access.check(self.endpoint)
        with ExitStack() as cleanup:
            context: zmq.Context[Any] = beside.socket.context if beside else zmq.Context()
            if not beside:
                cleanup.callback(context.term)
            if access.keys:
                options |= _curve_options(context, access, bind)
            self.socket: zmq.Socket[Any] = context.socket(kind)
            cleanup.callback(self.socket.close)
            for name, value in (_DEFAULTS | {"ipv6": "[" in endpoint} | options).items():
                setattr(self.socket, name, value)
            if watch:
                self.monitor = self.socket.get_monitor_socket(watch)
                cleanup.callback(self.monitor.close, 0)
                cleanup.callback(self.socket.disable_monitor)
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

    def redial(self) -> None:
        """Hang up, dropping whatever is unread, and connect again."""
        try:
            self.socket.disconnect(self.endpoint)
        except zmq.ZMQError as error:
            if error.errno != errno.ENOENT:
                raise
        time.sleep(0.05)  # a peer that hangs up at once must not cause a busy loop
        self.socket.connect(self.endpoint)


def free_endpoint() -> str:
    """Return a loopback endpoint that nobody listens on just now, for another process to bind."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
        if sys.platform == "linux":
            # For a minute after a hang-up, the port goes only to whoever asks for it by number.
            with socket.create_connection(address):
                probe.accept()[0].close()
        return f"tcp://127.0.0.1:{address[1]}"


def _checked(endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    port = address.rpartition(":")[2]
    valid_port = port == "*" or (port.isdecimal() and int(port) < 65536)
    if scheme not in ("tcp", "ipc") or (scheme == "tcp" and not (":" in address and valid_port)):
        raise FringelineError(f"{endpoint!r} is not an endpoint; one looks like {FRAMES}.")
    return endpoint.replace("//localhost:", "//127.0.0.1:")


def _curve_options(context: Any, access: Access, bind: bool) -> dict[str, Any]:
    assert access.keys
    listener, caller = access.keys.listener.encode(), access.keys.caller.encode()
    if not bind:
        public = {
            "curve_publickey": zmq.curve_public(caller),
            "curve_serverkey": zmq.curve_public(listener),
        }
        return {"curve_secretkey": caller, **public}
    requests = context.socket(zmq.REP)
    requests.bind("inproc://zeromq.zap.01")
    arguments = requests, zmq.curve_public(caller)
    threading.Thread(target=_admit, args=arguments, name="fringeline-keys", daemon=True).start()
    return {"curve_secretkey": listener, "curve_server": True, "zap_domain": b"fringeline"}


def _admit(requests: zmq.Socket[bytes], allowed: bytes) -> None:
    """Answer ZeroMQ's question about each caller (RFC 27), until the context ends.

    pyzmq's own authenticator needs an event loop that Windows has only with tornado.
    """
    with suppress(zmq.ContextTerminated), requests:
        requests.linger = 0
        while True:
            version, number, *_, mechanism, key = requests.recv_multipart()
            known = mechanism == b"CURVE" and z85.encode(key) == allowed
            requests.send_multipart([version, number, b"200" if known else b"400", b"", b"", b""])
