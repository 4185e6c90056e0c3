"""The viewer's window."""

import time
from dataclasses import replace
from functools import partial

import shiboken6
from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import (
    QApplication,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QSlider,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.common.text import printable
from fringeline.viewer import layouts, pictures
from fringeline.viewer.aligning import SPECTRUM, CameraPanel
from fringeline.viewer.banners import AlarmBanner, FlagBanner
from fringeline.viewer.board import Board
from fringeline.viewer.docks import PANELS, Docks
from fringeline.viewer.geometry import pixel_at
from fringeline.viewer.image_plot import ImagePlot
from fringeline.viewer.link import Link
from fringeline.viewer.plots import BOX, TracePanel
from fringeline.viewer.save_menu import SaveMenu
from fringeline.viewer.sources import LiveSource, RecordedSource
from fringeline.viewer.state import Meter, is_path, read_out
from fringeline.viewer.surface import SurfacePanel
from fringeline.viewer.survey import Survey
from fringeline.viewer.tool_bar import Commands, add_action
from fringeline.viewer.trace import Trace
from fringeline.viewer.widgets import RED, Field, label

_TICK_MS = 30
_MESSAGE_MS = 10_000  # long enough to read a path
_SLOW_EVERY_S = 0.25  # for the panels that are not `fast`
_TIMINGS = 150  # results whose latency is shown


class Window(QMainWindow):
    """Shows results in panels. `layout` is a ready one's name, or None for the remembered one."""

    remembers = True  # whether the layout is saved for the next time

    def __init__(
        self, source: LiveSource | RecordedSource, layout: str | None = None, title: str = ""
    ) -> None:
        super().__init__()
        self.source, self.meter, self.shown, self._asked = source, Meter(), 0, layout
        self.board = Board(source, Link(source) if isinstance(source, LiveSource) else None)
        self.survey = Survey(self.board, source) if isinstance(source, RecordedSource) else None
        self.surface: SurfacePanel | None = None
        self._mode: str | None = None  # of the results in the trace
        self._slow_at, self._slow_due = 0.0, False
        self.setWindowTitle(printable(f"Fringeline: {title or source.name}"))
        fits = self.screen().availableSize().boundedTo(QSize(1920, 1080)) * 0.95
        self.resize(QSize(1366, 768) if QApplication.platformName() == "offscreen" else fits)
        self._lay_out()
        self._add_menus()
        self._add_tools()
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self.refresh)
        self._timer.start(_TICK_MS)

    @property
    def result(self) -> Result:
        return self.board.result

    def _lay_out(self) -> None:
        self.docks, self.alarm = Docks(self.board), AlarmBanner(bool(self.board.link))
        self.cursor_text, self.error, self.banner = label(), label(wrap=True), FlagBanner()
        self.status = QLabel(textFormat=Qt.TextFormat.PlainText, margin=3)
        self.error.setStyleSheet(f"color: {RED}; font-weight: bold")
        self.setCentralWidget(centre := QWidget())
        self._column = QVBoxLayout(centre)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.addWidget(self.alarm.frame_round(self.docks), 1)
        self._column.setSpacing(1)
        self._column.addWidget(self.error)
        self._column.addLayout(row := QHBoxLayout())
        row.addWidget(self.alarm, 1)
        row.addWidget(self.banner, 1)
        row.addStrut(self.alarm.sizeHint().height())  # so that an alarm moves nothing
        row.addWidget(self.status)
        self.statusBar().addWidget(self.cursor_text, 1)
        self.setMinimumSize(640, 480)  # and no more, whatever the panels would like

    def _add_menus(self) -> None:
        self.saving = SaveMenu(self, self.board, self.docks, self._tell)
        self.menuBar().addMenu(self.saving)
        menu = self.menuBar().addMenu("&Layout")
        for number, name in enumerate(layouts.NAMES, 1):
            add_action(menu, name.capitalize(), str(number), partial(self.use_layout, name))
        menu, keys = self.menuBar().addMenu("&Add a panel"), {"image": "O", SPECTRUM: "F"}
        self._adding = {
            kind: add_action(menu, panel.title, keys.get(kind, ""), partial(self._open, kind))
            for kind, panel in PANELS.items()
        }
        add_action(menu, SurfacePanel.title, "D", self._open_surface)

    def _add_tools(self) -> None:
        board, bar = self.board, QToolBar("View", movable=False)
        self.addToolBar(bar)
        self.pause = add_action(bar, "Pause", "Space", lambda _: board.set(), toggle=True)
        add_action(bar, "Lock levels", "L", lambda on: board.set(locked=on), toggle=True)
        add_action(bar, "Show all", "A", self._show_all)
        add_action(bar, "Veil doubtful", "V", lambda on: board.set(veil=on), True).setChecked(True)
        self.addAction("Acknowledge", "K", self.alarm.acknowledge)
        self.addAction("Stop drawing", "Escape", self._escape)
        if board.link:
            self.commands = Commands(board.link)
            return self.addToolBar(self.commands)
        assert isinstance(self.source, RecordedSource)
        self.wavelength = QDoubleSpinBox(prefix="Wavelength ", suffix=" nm", maximum=20_000)
        self.wavelength.setSpecialValueText("No wavelength")
        self.wavelength.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.wavelength.editingFinished.connect(self.wavelength.clearFocus)
        self.wavelength.valueChanged.connect(lambda nm: board.set(wavelength_nm=nm))
        self._asks_wavelength = bar.addWidget(self.wavelength)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(len(self.source.recording) - 1)
        self.slider.valueChanged.connect(self._seek)
        self._column.addWidget(self.slider)
        self.slider.setFocus()
        self.pause.setChecked(True)

    def _escape(self) -> None:
        self.board.set(tool=None)
        if isinstance(typing := self.focusWidget(), Field):
            typing.clearFocus()

    def _seek(self, place: int) -> None:
        if isinstance(self.source, RecordedSource) and place != self.source.place:
            self.source.seek(place)

    def _show_all(self) -> None:
        self.board.set(zoom=None)
        for plot in self.docks.findChildren(ImagePlot):
            plot.zoom_to(None)

    def use_layout(self, name: str) -> None:
        if name == "volume" and "volume" not in self.result.info:
            self._tell("That layout is for OCT with bscans_per_volume.")
        elif self.result:
            self.docks.arrange(layouts.ready(name, self.result))

    def _open(self, kind: str) -> None:
        """A new image panel shows the first array that none does yet."""
        taken = {panel.shows for panel in self.docks.panels} | {self.result.measured}
        free = (name for name in pictures.arrays_of(self.result) if name not in taken)
        if kind in ("image", "trace") or not any(
            type(p) is PANELS[kind] for p in self.docks.panels
        ):
            self.docks.open(kind, next(free, "") if kind == "image" else "")

    def _open_surface(self) -> None:
        self.surface = self.surface or SurfacePanel(self.board)
        self.surface.show()
        self.board.set()

    def _tell(self, text: str) -> None:
        self.statusBar().showMessage(printable(text), _MESSAGE_MS)

    def refresh(self) -> None:
        board, paused = self.board, self.pause.isChecked()
        if isinstance(self.source, RecordedSource):
            self.source.playing, paused = not paused, False
        try:
            for result in self.source.take():
                self._note(result, paused)
            if board.link:
                board.link.attend()
            if self.survey and board.result:
                traces = (each for each in self.docks.panels if isinstance(each, TracePanel))
                self.survey.go_on(any(each.number == BOX for each in traces))
            if board.result:
                self._paint()
        except (FringelineError, OSError) as error:
            self._tell(str(error))
        self._show_status()

    def _note(self, result: Result, paused: bool) -> None:
        board, riders = self.board, result.layout.pictures
        own = replace(result, arrays={n: a for n, a in result.items() if n not in riders})
        own, missed = board.placed(own), self.meter.missed_flags(own)
        self.meter.add(replace(own, flags=own.flags | missed))
        self.alarm.add(own)
        if board.link:
            board.link.follow(own)
            self.commands.follow(own)
        alike = bool(board.result) and layouts.kind_of(own) == layouts.kind_of(board.result)
        if not paused:
            if not alike:
                self._remember()
            board.set(result=own)
            board.fit(own)
            board.volume.add(own, bool(board.link))
            self.shown += 1
            if not alike:
                self._begin(own)
            board.take_pictures(result)
        board.timings = [*board.timings[1 - _TIMINGS :], own.timings_ms]
        if board.link and (alike or not paused):
            board.trace.add(replace(own, flags=own.flags | missed), board.box)
        self.saving.follow(own)

    def _begin(self, result: Result) -> None:
        """Lay the window out for a new kind of results."""
        if result.layout.mode != self._mode:
            self._mode, self.board.trace, self.board.pictures = result.layout.mode, Trace(), {}
        own = None if self._asked else layouts.remembered(result, bool(self.board.link))
        self.docks.arrange(own or layouts.ready(self._asked or layouts.usual(result), result))
        for kind, action in self._adding.items():
            action.setVisible(kind in self.docks.kinds())

    def _remember(self) -> None:
        if self.remembers and (layout := self.docks.layout_now()):
            layouts.remember(self.result, bool(self.board.link), layout)

    def _paint(self) -> None:
        board, now = self.board, time.monotonic()
        stale, board.stale = board.stale, False
        self._slow_due |= stale
        if slow := self._slow_due and now - self._slow_at > _SLOW_EVERY_S:
            self._slow_at, self._slow_due = now, False
        panels = [p for p in (*self.docks.panels, self.surface) if p and p.isVisible()]
        board.camera_shown = any(isinstance(panel, CameraPanel) for panel in panels)
        for panel in panels:
            if stale if panel.fast else slow:
                panel.paint()
        if stale:
            place = pixel_at(board.result, *board.pointer) if board.pointer else None
            self.cursor_text.setText(
                f" {read_out(board.result, *place, board.unit)}" if place else ""
            )

    def _show_status(self) -> None:
        result, link = self.result, self.board.link
        if isinstance(self.source, RecordedSource):
            self.slider.setValue(self.source.place)
            self._asks_wavelength.setVisible(is_path(result) and "wavelength_nm" not in result.info)
            banner = self.source.banner(result)
            status = f"Frame {self.source.place + 1} of {len(self.source.recording)}"
        else:
            banner, status = self.meter.banner(), self.meter.status()
        self.status.setText("Filming    " * bool(self.saving.filming) + status)
        self.banner.say(banner)
        self.error.setText(f" {printable(link.error)}" if link else "")
        self.error.setVisible(bool(link and link.error))
        self.saving.report()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._timer.isActive():
            self._remember()
        self._timer.stop()
        if self.surface:
            self.surface.close()
        super().closeEvent(event)

    def dispose(self) -> None:
        """Destroy the windows from the top down. At exit, PySide takes any order and crashes."""
        self.close()
        self.saving.finish()
        for window in filter(None, (self.surface, self)):
            shiboken6.delete(window)
