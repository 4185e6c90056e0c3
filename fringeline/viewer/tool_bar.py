"""The window's actions, with their keys."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QToolBar

from fringeline.acquire.stream.control import START_RECORDING, STOP_RECORDING
from fringeline.common.layout import Command
from fringeline.common.messages import Result
from fringeline.common.text import printable
from fringeline.viewer.link import Link
from fringeline.viewer.widgets import markup


def add_action(
    to: QToolBar | QMenu, text: str, key: str, do: Callable[..., object], toggle: bool = False
) -> QAction:
    """Add an action. One that toggles is told whether it is on."""
    action = to.addAction(text)
    action.setShortcut(key)
    action.setToolTip(markup(f"{text} ({key})"))
    action.setCheckable(toggle)
    action.triggered.connect(lambda: do(action.isChecked()) if toggle else do())
    return action


class Commands(QToolBar):
    """A button to record, and one for each of the mode's commands."""

    def __init__(self, link: Link) -> None:
        super().__init__("Pipeline", movable=False)
        self._link, self._declared = link, tuple[Command, ...]()
        self.record = add_action(self, "Record", "Ctrl+R", self._record, toggle=True)
        self.commands: dict[str, QAction] = {}
        self.setEnabled(False)

    def _record(self, on: bool) -> None:
        self._link.send(START_RECORDING if on else STOP_RECORDING)

    def follow(self, result: Result) -> None:
        self.setEnabled(bool(result.info.get("control")))
        self.record.setChecked(recording := bool(result.info.get("recording")))
        self.record.setText("Stop recording" if recording else "Record")
        if result.layout.commands != self._declared:
            self._declared = result.layout.commands
            while self.commands:
                self.removeAction(self.commands.popitem()[1])
            for each in self._declared:
                send = partial(self._link.send, each.name)
                self.commands[each.name] = add_action(self, printable(each.label), each.key, send)
