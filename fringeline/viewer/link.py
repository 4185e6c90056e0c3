"""The viewer's side of steering a pipeline, apart from any widget."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fringeline.acquire.stream.control import CONFIGURE, DESCRIBE
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Setting
from fringeline.common.messages import Result
from fringeline.viewer.sources import LiveSource

_LAG_S = 0.5  # for which results from before a change may still arrive
_ASK_AGAIN_S = 0.12  # for a picture


@dataclass
class Request:
    do: str
    keys: dict[str, Any]
    routine: bool = False  # the viewer's own, whose answer is no news to the user
    typed: bool = False  # its values are texts, which only the pipeline can read
    refusal: str | None = None  # empty if it worked, and None until it is answered
    answered_at: float = 0.0


class Link:
    """Sends one request at a time, so that each answer has its request.

    Attributes
    ----------
    declared
        The settings that the pipeline lets peers change, once it has told them.
    error
        Why the user's last request was refused, until one works.
    draft
        Typed settings that are on their way, or were refused and go again with the next.
    objection
        Why they were refused.
    """

    def __init__(self, source: LiveSource) -> None:
        self._source, self._queue = source, deque[Request]()
        self._sent: Request | None = None
        self._changes: list[Request] = []  # that results may not show yet
        self._reported: dict[str, Any] = {}
        self._peer: tuple[object, int] = None, 0
        self._asked_at: dict[str, float] = {}
        self.declared: dict[str, Setting] = {}
        self.error = self.objection = ""
        self.draft: dict[str, Any] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """The pipeline's settings, with the changes that are on their way, unless typed."""
        return self._with(change for change in self._changes if not change.typed)

    @property
    def wanted(self) -> dict[str, Any]:
        """The same with all that was typed."""
        return self._with(self._changes) | self.draft

    def _with(self, changes: Iterable[Request]) -> dict[str, Any]:
        values = dict(self._reported)
        for change in changes:
            values |= {} if change.refusal else change.keys
        return values

    def propose(self, name: str, value: Any) -> None:
        """Send a typed setting. Any that it hides goes back to its default."""
        before, self.draft[name] = self._with(self._changes), value
        for other in self.declared.values():
            if not other.applies(before | self.draft):
                self.draft.pop(other.name, None)
                if other.applies(before):
                    self.draft[other.name] = other.default
        self.configure(**self.draft).typed = True

    def send(self, do: str, **keys: Any) -> Request:
        self._queue.append(request := Request(do, keys))
        self._go_on()
        return request

    def configure(self, **changes: Any) -> Request:
        """Change settings. Of those from a moving slider, only the last has to wait its turn."""
        last = self._queue[-1] if self._queue else None
        if last and last.do == CONFIGURE and last.keys.keys() == changes.keys():
            last.keys = changes
            return last
        self._changes.append(request := self.send(CONFIGURE, **changes))
        return request

    def discard(self) -> None:
        self.draft, self.error, self.objection = {}, "", ""

    def ask_for(self, name: str, **keys: Any) -> None:
        """Ask for something to ride on the next results, unless that was only just done."""
        waiting = any(each and each.do == name for each in (self._sent, *self._queue))
        if not waiting and time.monotonic() - self._asked_at.get(name, 0) > _ASK_AGAIN_S:
            self._asked_at[name] = time.monotonic()
            self._queue.append(Request(name, keys, routine=True))
            self._go_on()

    def follow(self, result: Result) -> None:
        info, (control, processed) = result.info, self._peer
        self._peer = info.get("control"), info.get("processed", 0)
        if self._peer[0] != control or self._peer[1] < processed:  # it is another pipeline
            self._source.connect(info.get("control"))
            self._queue.clear()
            self._sent, self._changes, self.declared, self.draft = None, [], {}, {}
        self._reported, since = info.get("settings") or {}, time.monotonic() - _LAG_S
        self._changes = [c for c in self._changes if c.refusal is None or c.answered_at > since]
        if DESCRIBE in info:
            self.declared = {
                each.name: each for each in map(Setting.model_validate, info[DESCRIBE])
            }
        elif info.get("control") and not self.declared:
            self.ask_for(DESCRIBE)

    def attend(self) -> None:
        if self._sent and (refusal := self._source.answer()) is not None:
            self._settle(self._sent, refusal)
            self._go_on()

    def _settle(self, request: Request, refusal: str) -> None:
        request.refusal, request.answered_at, self._sent = refusal, time.monotonic(), None
        if not request.routine:
            self.error = refusal
        if request.typed:
            self.objection = refusal
            self.draft = {} if not refusal and request.keys == self.draft else self.draft

    def _go_on(self) -> None:
        while self._queue and not self._sent:
            self._sent = request = self._queue.popleft()
            try:
                self._source.send(request.do, **request.keys)
            except FringelineError as error:
                self._settle(request, str(error))
