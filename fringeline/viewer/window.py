"""The viewer's window."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shiboken6
from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import (
    QLabel,
    QMainWindow,
    QSlider,
    QSplitter,
    QStackedWidget,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from fringeline.common.atomic import saving, unused_name
from fringeline.common.errors import FringelineError
from fringeline.common.layout import CONFIDENCE
from fringeline.common.messages import Result
from fringeline.common.text import printable
from fringeline.viewer.controls import Controls, add_action, add_labelled, number_box, set_quietly
from fringeline.viewer.extras import SPECTRUM, ArraysWindow, Extra, SpectrumWindow, SurfaceWindow
from fringeline.viewer.plots import Plots
from fringeline.viewer.screenshot import png_of
from fringeline.viewer.sources import LiveSource, RecordedSource
from fringeline.viewer.state import (
    Meter,
    Unit,
    is_path,
    pixel_at,
    read_numbers,
    read_out,
)
from fringeline.viewer.trace import Trace
from fringeline.viewer.views import Arrangement, PhaseView, View, arrangement_of, view_for

_TICK_MS = 30
_MESSAGE_MS = 10_000  # long enough to read a path
_PLOTS_EVERY_S = 0.25  # axes and text cost more to paint than the images do


def _label() -> QLabel:
    label = QLabel(textFormat=Qt.TextFormat.PlainText)
    label.setMinimumWidth(1)  # a long text must not widen the window
    return label


class Window(QMainWindow):
    def __init__(self, source: LiveSource | RecordedSource) -> None:
        super().__init__()
        self.source, self.meter, self.trace = source, Meter(), Trace()
        self.result: Result | None = None
        self.shown, self._plotted_at, self._stale = 0, 0.0, False
        self._wavelength_told: float | None = None
        self.extras: dict[type, Extra] = {}
        self.setWindowTitle(printable(f"Fringeline: {source.name}"))
        self.resize(self.screen().availableSize().boundedTo(QSize(1400, 860)) * 0.95)
        self._lay_out()
        self._add_tools()
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self.refresh)
        self._timer.start(_TICK_MS)

    def _lay_out(self) -> None:
        self._views: dict[Arrangement, View] = {}
        self._stack = QStackedWidget()
        self.view = self._view(PhaseView)
        self.plots, self.cursor_text, self.status = Plots(), _label(), _label()
        self.numbers = _label()
        self.numbers.hide()
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self._stack)
        splitter.addWidget(self.plots)
        splitter.setSizes([6800, 3200])
        centre = QWidget()
        self.setCentralWidget(centre)
        self._column = QVBoxLayout(centre)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.addWidget(splitter, 1)
        self._column.addWidget(self.cursor_text)
        self._column.addWidget(self.numbers)
        self.statusBar().addPermanentWidget(self.status)
        self.banner = _label()
        self.banner.setParent(centre)  # it floats, so that the images do not jump
        self.banner.setStyleSheet(
            "background: #f2b134; color: black; font-size: 17px; padding: 8px"
        )

    def _view(self, arrangement: Arrangement) -> View:
        if arrangement not in self._views:
            view = self._views[arrangement] = view_for(arrangement)
            view.changed.connect(self._touch)
            self._stack.addWidget(view)
        return self._views[arrangement]

    def _add_tools(self) -> None:
        bar = QToolBar("View", movable=False)
        self.addToolBar(bar)
        self.pause = add_action(bar, "Pause", "Space", self._touch, toggle=True)
        add_action(bar, "Snapshot", "S", lambda _: self._snapshot())
        add_action(bar, "Export CSV", "E", lambda _: self._export())
        self.lock = add_action(bar, "Lock levels", "L", self._touch, toggle=True)
        add_action(bar, "Show all", "A", lambda _: self.view.show_all())
        self.veil = add_action(bar, "Veil doubtful", "V", self._touch, toggle=True)
        self.veil.setChecked(True)
        self._surface = add_action(bar, "3-D surface", "D", lambda _: self._open(SurfaceWindow))
        self._spectrum = add_action(bar, "Spectrum", "F", lambda _: self._open(SpectrumWindow))
        self._others = add_action(bar, "Other arrays", "O", lambda _: self._open(ArraysWindow))
        self.wavelength = number_box(" nm", 0, 20_000, 1, "not set")
        self.wavelength.valueChanged.connect(self._touch)
        self._for_path = add_labelled(bar, "Wavelength", self.wavelength)
        if isinstance(self.source, LiveSource):
            self.controls = Controls(self._send, self.wavelength)
            self.controls.setMovable(False)
            self.addToolBarBreak()
            self.addToolBar(self.controls)
        else:
            self.slider = QSlider(Qt.Orientation.Horizontal)
            self.slider.setMaximum(len(self.source.recording) - 1)
            self.slider.valueChanged.connect(self._seek)
            self._column.addWidget(self.slider)
            self.slider.setFocus()
            self.pause.setChecked(True)

    def _touch(self, *_: object) -> None:
        self._stale = True

    def _say(self, text: str) -> None:
        self.statusBar().showMessage(printable(text), _MESSAGE_MS)

    @contextmanager
    def _telling(self) -> Iterator[None]:
        try:
            yield
        except (FringelineError, OSError) as error:
            self._say(str(error))

    def _send(self, do: str, **settings: object) -> None:
        with self._telling():
            if isinstance(self.source, LiveSource):
                self.source.send(do, **settings)

    def _seek(self, place: int) -> None:
        if isinstance(self.source, RecordedSource) and place != self.source.place:
            if place < self.source.place:
                self.trace = Trace()
            self.source.seek(place)

    def _open(self, kind: type) -> None:
        if kind not in self.extras:
            self.extras[kind] = kind()
        self.extras[kind].show()
        self._touch()

    def unit(self) -> Unit:
        return Unit.of(self.result or Result(), self.wavelength.value())

    def refresh(self) -> None:
        source, paused = self.source, self.pause.isChecked()
        if isinstance(source, RecordedSource):
            source.playing, paused = not paused, False
        with self._telling():
            for result in (results := source.take()):
                self._note(result, paused)
            if results and not paused:
                self.result, self.shown = results[-1], self.shown + 1
            if self.result is not None and (self._stale or (results and not paused)):
                self._paint(self.result)
        self._show_status()

    def _note(self, result: Result, paused: bool) -> None:
        if (view := self._view(arrangement_of(result))) is not self.view:
            if paused:
                return
            self.view, self.trace = view, Trace()
            self._stack.setCurrentWidget(self.view)
        if not paused:
            self.view.fit(result)
        self.meter.add(result)
        self.plots.add(result)
        self.trace.add(result, self.view.region())
        for action in self._for_path:
            action.setVisible(is_path(result))
        for action in (self.veil, self._surface):
            action.setVisible(CONFIDENCE in view.shows)
        self._others.setVisible(bool(ArraysWindow.others(result, view)))
        if "volume" in result.info and ArraysWindow not in self.extras:
            self._open(ArraysWindow)  # once, since it has the pictures from above
        live = isinstance(self.source, LiveSource)
        self._spectrum.setVisible(live and SPECTRUM in result.layout.pictures)
        if live:
            self.controls.follow(result)
        if (told := result.info.get("wavelength_nm")) and told != self._wavelength_told:
            self._wavelength_told = told
            set_quietly(self.wavelength, told)

    def _paint(self, result: Result) -> None:
        unit, view = self.unit(), self.view
        view.levels.locked = self.lock.isChecked()
        view.paint(result, unit, self.veil.isChecked())
        place = pixel_at(result, *view.pointer) if view.pointer else None
        self.cursor_text.setText(f" {read_out(result, *place, unit)}" if place else "")
        self.numbers.setText(f" {read_numbers(result)}")
        self.numbers.setVisible(bool(result.numbers))
        self._stale = time.monotonic() - self._plotted_at < _PLOTS_EVERY_S
        if self._stale:
            return
        self._plotted_at = time.monotonic()
        self.plots.draw(view.cut(result), view.cut_title, self.trace, unit)
        for kind, window in self.extras.items():
            if window.isVisible():
                window.paint(result, view)
                if kind is SpectrumWindow and SPECTRUM in result.layout.pictures:
                    self._send(SPECTRUM)

    def _show_status(self) -> None:
        if isinstance(self.source, LiveSource):
            banner, status = self.meter.banner(), self.meter.status()
            if refusal := self.source.answer():
                self._say(refusal)
                self.controls.forget()
        else:
            self.slider.setValue(self.source.place)
            banner = self.source.banner(self.result)
            status = f"Frame {self.source.place + 1} of {len(self.source.recording)}"
        self.status.setText(status)
        self.banner.setVisible(bool(banner))
        if banner:
            self.banner.setText(banner)
            self.banner.adjustSize()
            self.banner.move((self.width() - self.banner.width()) // 2, 40)

    def _snapshot(self) -> None:
        with self._telling():
            path = unused_name(Path(), ".png", ".npz")
            with saving(path) as draft:
                draft.write_bytes(png_of(self))
                if self.result is not None:
                    np.savez(draft.with_suffix(".npz"), **dict[str, Any](self.result))
            self._say(f"Saved {path.resolve()}, and its arrays as .npz")

    def _export(self) -> None:
        with self._telling():
            trace, path = self.trace, unused_name(Path(), ".csv")
            if isinstance(self.source, RecordedSource):
                trace = Trace()
                for place in filter(self.source.gives_result, range(len(self.source.recording))):
                    trace.add(self.source.result(place), self.view.region())
            trace.export(path, self.unit())
            self._say(f"Saved {path.resolve()}")

    def closeEvent(self, event: QCloseEvent) -> None:
        self._timer.stop()
        for window in self.extras.values():
            window.close()
        super().closeEvent(event)

    def dispose(self) -> None:
        """Destroy the windows from the top down. At exit, PySide takes any order and crashes."""
        self.close()
        for window in (*self.extras.values(), self):
            shiboken6.delete(window)
