"""The panels in their docks."""

from itertools import count
from typing import Any

from pyqtgraph.dockarea import Dock, DockArea
from pyqtgraph.dockarea.Container import TContainer
from pyqtgraph.dockarea.Dock import DockLabel
from PySide6.QtWidgets import QVBoxLayout, QWidget

from fringeline.viewer.aligning import (
    SPECTRUM,
    CameraPanel,
    ExposurePanel,
    FocusPanel,
    SpectrumPanel,
)
from fringeline.viewer.board import Board
from fringeline.viewer.image_panel import ImagePanel
from fringeline.viewer.layouts import Node
from fringeline.viewer.measuring import AlarmsPanel, NumbersPanel, RegionsPanel
from fringeline.viewer.plots import LatencyPanel, ProfilePanel, TracePanel
from fringeline.viewer.settings_panel import SettingsPanel
from fringeline.viewer.widgets import Panel

PANELS: dict[str, type[Panel]] = {
    "image": ImagePanel,
    "profile": ProfilePanel,
    "trace": TracePanel,
    "numbers": NumbersPanel,
    "regions": RegionsPanel,
    "alarms": AlarmsPanel,
    "settings": SettingsPanel,
    "camera": CameraPanel,
    "exposure": ExposurePanel,
    SPECTRUM: SpectrumPanel,
    "focus": FocusPanel,
    "latency": LatencyPanel,
}


class _Label(DockLabel):  # type: ignore[misc]
    def updateStyle(self) -> None:
        ink, paper = ("#c8ccd2", "#6b7480") if self.dim else ("white", "#39424e")
        self.setStyleSheet(
            f"_Label {{color: {ink}; background: {paper}; padding: 1px 18px 1px 6px}}"
        )


class _Dock(Dock):  # type: ignore[misc]
    def __init__(self, name: str, kind: str, panel: Panel) -> None:
        label = _Label(panel.title, closable=True)
        super().__init__(name, widget=panel, autoOrientation=False, label=label)
        self.kind, self.panel = kind, panel

    def float(self) -> None:
        """Panels stay in the window, which closes them in a safe order."""


class Docks(QWidget):
    def __init__(self, board: Board) -> None:
        super().__init__()
        self._board, self._names, self._area = board, count(), DockArea()
        self._docks: dict[str, _Dock] = {}
        self.setAutoFillBackground(True)  # over an alarm's red
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.addWidget(self._area)

    @property
    def panels(self) -> list[Panel]:
        return [dock.panel for dock in self._docks.values()]

    def kinds(self) -> set[str]:
        """Return the kinds of panel that are of use for the present results."""
        layout, kinds = self._board.result.layout, set(PANELS)
        kinds -= {kind for kind in kinds if PANELS[kind].steers and not self._board.link}
        kinds -= {SPECTRUM} - set(layout.pictures)
        return kinds if "refocus_um" in layout.steerable else kinds - {"focus"}

    def add(self, kind: str, shows: str = "") -> _Dock:
        dock = _Dock(str(next(self._names)), kind, PANELS[kind](self._board, shows))
        self._docks[dock.name()] = dock
        dock.sigClosed.connect(self._forget)
        self._area.addDock(dock, "right")
        self._board.set()
        return dock

    def open(self, kind: str, shows: str = "") -> None:
        """Add a panel with a fair share of the window."""
        layout, new = self.layout_now(), Node(kind=kind, shows=shows, size=100)
        parts = [layout.model_copy(update={"size": 250}), new] if layout else [new]
        self.arrange(Node(kind="horizontal", parts=parts))

    def _forget(self, dock: _Dock) -> None:
        del self._docks[dock.name()]
        dock.deleteLater()

    def arrange(self, layout: Node) -> None:
        old, self._area, self._docks = self._area, DockArea(), {}
        self._column.replaceWidget(old, self._area)
        old.hide()
        old.deleteLater()
        if usable := Node(kind="vertical", parts=[layout]).only(self.kinds()):
            self._area.restoreState({"main": self._state(usable), "float": []})
            for tabs in self._area.findChildren(TContainer):
                for place in reversed(range(tabs.count())):  # this dims all labels but the first
                    tabs.raiseDock(tabs.widget(place))

    def _state(self, node: Node) -> tuple[str, Any, dict[str, Any]]:
        if not node.parts:
            return "dock", self.add(node.kind, node.shows).name(), {}
        sizes = {"sizes": [10 * part.size for part in node.parts], "index": 0}
        return node.kind, [self._state(part) for part in node.parts], sizes

    def layout_now(self) -> Node | None:
        return self._node(self._area.saveState()["main"], 100) if self._docks else None

    def _node(self, state: tuple[str, Any, dict[str, Any]], size: int) -> Node:
        kind, content, about = state
        if kind == "dock":
            dock = self._docks[content]
            return Node(kind=dock.kind, shows=dock.panel.shows, size=max(size, 1))
        if len(content) == 1:
            return self._node(content[0], size)
        sizes = about.get("sizes") or [100] * len(content)
        return Node(kind=kind, size=max(size, 1), parts=list(map(self._node, content, sizes)))
