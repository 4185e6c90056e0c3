"""Give the frames of other programs the stream and the sequence number that they lack."""

from collections import OrderedDict
from dataclasses import dataclass, field

from fringeline.common.messages import Stamp
from fringeline.common.stream_names import new_name

_REMEMBERED = 64  # connections, and names on each


@dataclass
class _Run:
    stream: str
    last: int = -1


@dataclass
class _Connection:
    runs: dict[str | None, _Run] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # the newest last
    by_name: bool = False
    camera: str | None = None  # what it is known by, unless several cameras take turns on it

    def source(self, name: str) -> str | None:
        """Return the name if it tells one source from another, as opposed to being a caption.

        imagezmq's `msg` may be either. A caption such as "frame 7" never comes back.
        """
        self.by_name |= name in self.names[:-1]
        self.names = [*(other for other in self.names if other != name), name][-_REMEMBERED:]
        self.runs = {key: run for key, run in self.runs.items() if key in (None, *self.names)}
        return name if self.by_name else None


class Origins:
    """Each connection is a source of its own, and so is each camera that takes turns on one.

    Where there may be several, a stream's name tells its camera, so that a pipeline can tell which
    earlier run it succeeds.
    """

    def __init__(self) -> None:
        self._connections: OrderedDict[bytes, _Connection] = OrderedDict()
        self._taking_turns: list[str] = []  # the names of cameras that have shared a connection

    def forget(self) -> None:
        """Take whatever comes next for a new run of its sender."""
        self._connections.clear()

    def stamp(self, address: bytes, name: str, stamp: Stamp, numbered: bool) -> Stamp:
        """Return the stamp of a message, complete."""
        if stamp.stream and numbered:
            return stamp
        name = stamp.stream or name
        connection = self._connections.get(address) or _Connection(
            by_name=name in self._taking_turns,
            camera=f"connection {name}" if address else None,  # only a hub has addresses
        )
        self._connections[address] = connection
        self._connections.move_to_end(address)
        if len(self._connections) > _REMEMBERED:
            self._connections.popitem(last=False)
        source = connection.source(name)
        run = connection.runs.get(source)
        if run is None or (numbered and stamp.sequence < run.last):
            camera = connection.camera if source is None else f"name {source}"
            run = connection.runs[source] = _Run(new_name(camera=camera))
            if source is not None and source not in self._taking_turns:
                self._taking_turns = [*self._taking_turns, source][-_REMEMBERED:]
        run.last = stamp.sequence if numbered else run.last + 1
        return Stamp(stamp.stream or run.stream, run.last, stamp.time_ns)
