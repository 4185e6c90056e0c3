"""The viewer's window."""

import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QLabel, QMainWindow, QVBoxLayout, QWidget

from fringeline.acquire.receiver import Receiver
from fringeline.messages import Result
from fringeline.viewer.panel import Panel, looks_for
from fringeline.viewer.state import Meter


def _label() -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


class Window(QMainWindow):
    def __init__(self, receiver: Receiver) -> None:
        super().__init__()
        self._receiver = receiver
        self.meter, self.shown = Meter(), 0
        self.panels: list[Panel] = []
        self.setWindowTitle(f"Fringeline: {receiver.endpoint}")
        self.resize(1320, 560)
        self.banner, self.status = _label(), _label()
        self.banner.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.banner.setStyleSheet(
            "background: #f2b134; color: black; font-size: 16px; padding: 6px"
        )
        self._images = pg.GraphicsLayoutWidget()
        centre = QWidget()
        self.setCentralWidget(centre)
        column = QVBoxLayout(centre)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.banner)
        column.addWidget(self._images)
        self.statusBar().addWidget(self.status)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self.refresh)
        self._timer.start(30)

    def refresh(self) -> None:
        message = self._receiver.receive(timeout_s=0)
        if isinstance(message, Result):
            self._show(message)
        elif message is not None:
            self._receiver.reject("These are raw frames; view what `run --publish` gives.")
        self.banner.setText(self.meter.banner())
        self.banner.setVisible(bool(self.banner.text()))
        self.status.setText(self.meter.status())

    def _show(self, result: Result) -> None:
        looks = looks_for(result)
        if looks != [panel.look for panel in self.panels]:
            self._images.clear()
            self.panels = [Panel(self._images, look) for look in looks]
        for panel in self.panels:
            panel.show(result)
        self.meter.add(result)
        self.shown += 1
