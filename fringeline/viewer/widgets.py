"""The base of all panels, and the small widgets that they share."""

import html
from collections.abc import Callable, Sequence
from typing import ClassVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from fringeline.common.text import printable
from fringeline.viewer.board import Board

RED = "#c0261c"


class Panel(QWidget):
    """One dock's content. It is painted only while it is visible.

    Parameters
    ----------
    board
        What it shows.
    shows
        Its own choice, such as an array's name, which is remembered with the layout.
    """

    title: ClassVar[str]
    fast: ClassVar[bool] = False  # it follows every result; axes and text cost too much for that
    steers: ClassVar[bool] = False  # it is of no use without a running pipeline

    def __init__(self, board: Board, shows: str = "") -> None:
        super().__init__()
        self.board, self.shows, self.column = board, shows, QVBoxLayout(self)
        self.column.setContentsMargins(2, 2, 2, 2)
        self.column.setSpacing(2)
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    def paint(self) -> None:
        raise NotImplementedError

    def showEvent(self, event: QShowEvent) -> None:
        self.board.set()

    def add_row(self, *widgets: QWidget | str, stretch: int | None = None) -> None:
        self.column.addLayout(row := QHBoxLayout())
        for place, widget in enumerate(widgets):
            row.addWidget(QLabel(widget) if isinstance(widget, str) else widget, place == stretch)


def markup(text: str) -> str:
    """Return a text for a place that reads HTML, as tool tips and pyqtgraph's labels do."""
    return f"<span>{html.escape(printable(text))}</span>"


def label(wrap: bool = False) -> QLabel:
    made = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setMinimumWidth(1)  # a long text must not widen the window
    return made


def button(text: str, do: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setMinimumWidth(1)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.clicked.connect(lambda: do())
    return made


class Field(QLineEdit):
    """Reports a text once it has been typed, and then hands the keys back to the shortcuts.

    One that `holds_on` keeps them until `let_go`, so that a refused text can be mended.
    """

    def __init__(
        self,
        typed: Callable[[str], object],
        empty: str = "",
        width: int = 0,
        holds_on: bool = False,
    ) -> None:
        super().__init__(placeholderText=empty)
        self._typed, self._holds_on, self._holding = typed, holds_on, False
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumWidth(30)
        if width:
            self.setMaximumWidth(width)
        self.editingFinished.connect(self._finish)

    def _finish(self) -> None:
        self._holding = self._holds_on and self.isModified() and self.hasFocus()
        if self.isModified():
            self.setModified(False)
            self._typed(self.text().strip())
        if not self._holding:
            self.clearFocus()

    def let_go(self) -> None:
        if self._holding and not self.isModified():
            self._holding = False
            self.clearFocus()

    def offer(self, text: str) -> None:
        """Show a text, unless the user is typing."""
        if not self.hasFocus() and text != self.text():
            self.setText(text)
            self.setCursorPosition(0)


class Choice(QComboBox):
    """Reports only what the user chooses."""

    def __init__(self, chosen: Callable[[object], object]) -> None:
        super().__init__()
        self._values: Sequence[object] = ()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(4)
        self.activated.connect(lambda place: chosen(self._values[place]))

    def offer(self, values: Sequence[object], present: object) -> None:
        if self.view().isVisible():
            return
        if (values := [*values, *[present] * (present not in values)]) != self._values:
            self._values = values
            self.clear()
            self.addItems(["not set" if each is None else printable(str(each)) for each in values])
        self.setCurrentIndex(values.index(present))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling past a choice must not change a measurement."""
        event.ignore()
