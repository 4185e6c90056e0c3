"""What the window says across its whole width: flags, and alarms."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFrame, QHBoxLayout, QLabel, QWidget

from fringeline.common.messages import Result
from fringeline.viewer.state import Alarms
from fringeline.viewer.widgets import RED, button, label


class FlagBanner(QLabel):
    """It keeps its line while it is empty, so that the images do not jump."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=True, margin=3)

    def say(self, text: str) -> None:
        if text != self.text():
            self.setText(text)
            self.setStyleSheet("background: #f2b134; color: black; font-weight: bold" * bool(text))


class AlarmBanner(QFrame):
    """It stays while an alarm is raised, and afterwards until it is acknowledged."""

    def __init__(self, live: bool) -> None:
        super().__init__()
        self._live, self._alarms, self.text = live, Alarms(), label()
        self.text.setStyleSheet("color: white; font-size: 20px; font-weight: bold")
        self.setStyleSheet(f"QFrame {{background: {RED}}}")
        self.button = button("Acknowledge (K)", self.acknowledge)
        row = QHBoxLayout(self)
        row.setContentsMargins(8, 2, 4, 2)
        row.addWidget(self.text, 1)
        row.addWidget(self.button)
        self.hide()
        self._frame = QFrame()

    def frame_round(self, widget: QWidget) -> QFrame:
        """Return a frame that is red while this banner shows."""
        self._frame.setObjectName("alarmed")
        (layout := QHBoxLayout(self._frame)).addWidget(widget)
        layout.setContentsMargins(6, 6, 6, 0)
        return self._frame

    def add(self, result: Result) -> None:
        if self._alarms.add(result) and self._live:
            QApplication.beep()
            QApplication.alert(self.window())
        self._show()

    def acknowledge(self) -> None:
        self._alarms.unseen.clear()
        self._show()

    def _show(self) -> None:
        if not self._live:  # a recording's alarms are past, and marked in its trace
            self._alarms.unseen.clear()
        self.text.setText(text := self._alarms.text())
        self.button.setVisible(bool(self._alarms.unseen))
        if self.isHidden() == bool(text):
            self.setVisible(bool(text))
            self._frame.setStyleSheet(f"#alarmed {{background: {RED}}}" * bool(text))
