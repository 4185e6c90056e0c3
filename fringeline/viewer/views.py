"""The images of each mode, with the tools that lie on them."""

import html
import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QResizeEvent

from fringeline.common.layout import TRUSTED, Output
from fringeline.common.messages import Result
from fringeline.common.text import printable
from fringeline.viewer.panel import Panel
from fringeline.viewer.state import Levels, Unit, as_image, line_profile, measured, pitch
from fringeline.viewer.trace import Region

_MOST_PANELS = 3
TURN = -math.pi, math.pi
Curves = dict[str, tuple[np.ndarray, np.ndarray]]


class View(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    """Panels that zoom together, the cursor's place on them, and the region that is traced."""

    changed = Signal()  # the cursor or a tool has moved
    cut_title = ""
    shows: tuple[str, ...] = ()  # the arrays that it needs

    def __init__(self, panels: list[tuple[str, str]], keep_aspect: bool, least_span: float) -> None:
        super().__init__()
        self.panels = [Panel(self.ci, *panel, keep_aspect) for panel in panels]
        self.levels = Levels(least_span)
        self.pointer: tuple[float, float] | None = None
        self.box = pg.RectROI((0, 0), (1, 1), pen=pg.mkPen("#ffb000", width=2))
        self.box.setZValue(20)  # over the line, whose wide grip would otherwise take its drags
        self.panels[-1].plot.addItem(self.box, ignoreBounds=True)
        self._extent = QRectF()
        for panel in self.panels:
            panel.plot.vb.sigRangeChangedManually.connect(
                lambda *_, box=panel.plot.vb: self._follow(box)
            )
        self.scene().sigMouseMoved.connect(self._hover)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        for panel in getattr(self, "panels", ()):  # the base class resizes before they exist
            panel.plot.setFixedWidth((self.width() - 12) / len(self.panels) - 6)
        super().resizeEvent(event)

    def _follow(self, leader: pg.ViewBox) -> None:
        for panel in self.panels:
            if panel.plot.vb is not leader:
                panel.plot.vb.setRange(leader.viewRect(), padding=0)

    def _hover(self, position: QPointF) -> None:
        for box in (panel.plot.vb for panel in self.panels):
            if box.sceneBoundingRect().contains(position):
                self.pointer = box.mapSceneToView(position).toTuple()
                self.changed.emit()

    def fit(self, result: Result) -> QRectF:
        """The frame's extent. A new one puts the tools back on the frame."""
        (down, across), (rows, columns) = pitch(result), measured(result).shape
        extent = QRectF(0, 0, columns * across, rows * down)
        close = math.isclose(extent.width(), self._extent.width(), rel_tol=0.03)
        if not (close and math.isclose(extent.height(), self._extent.height(), rel_tol=0.03)):
            self._extent = extent
            self._place_tools(extent.width(), extent.height())
        return extent

    def _place_tools(self, width: float, height: float) -> None:
        self.box.setPos(0.42 * width, 0.42 * height)
        self.box.setSize((0.16 * width, 0.16 * height))

    def region(self) -> Region:
        return *self.box.pos(), *self.box.size()

    def show_all(self) -> None:
        for panel in self.panels:
            panel.show_all()

    def paint(self, result: Result, unit: Unit, veil: bool) -> None:
        raise NotImplementedError

    def cut(self, result: Result) -> Curves:
        """What the profile plot shows."""
        raise NotImplementedError


class PhaseView(View):
    cut_title = "Along the line (px)"
    shows = "wrapped", "denoised", "unwrapped", "confidence"

    def __init__(self) -> None:
        panels = [
            ("Wrapped (rad)", "CET-C1"),
            ("Denoised (rad)", "CET-C1"),
            ("Unwrapped", "viridis"),
        ]
        super().__init__(panels, keep_aspect=True, least_span=0.5)
        self.line = pg.LineSegmentROI([(0, 0), (1, 0)], pen=pg.mkPen("w", width=2))
        self.panels[-1].plot.addItem(self.line, ignoreBounds=True)
        self.line.sigRegionChanged.connect(lambda: self.changed.emit())

    def _place_tools(self, width: float, height: float) -> None:
        super()._place_tools(width, height)
        self.line.setPos(0, 0)
        for handle, share in zip(self.line.getHandles(), (0.1, 0.9), strict=True):
            self.line.movePoint(handle, (share * width, 0.35 * height))

    def paint(self, result: Result, unit: Unit, veil: bool) -> None:
        extent, confidence = self.fit(result), result["confidence"]
        veiled = confidence <= TRUSTED if veil else None
        wrapped, denoised, unwrapped = self.panels
        wrapped.show(result["wrapped"], TURN, extent)
        denoised.show(result["denoised"], TURN, extent)
        levels = self.levels.update(result["unwrapped"], confidence)
        unwrapped.show(result["unwrapped"], levels, extent, veiled, unit.factor)
        unwrapped.set_title(f"{unit.quantity} ({unit.name})")

    def cut(self, result: Result) -> Curves:
        start, end = (
            self.line.mapToParent(handle.pos()).toTuple() for handle in self.line.getHandles()
        )
        along, phase = line_profile(result, "unwrapped", start, end)
        trusted = line_profile(result, "confidence", start, end)[1] > TRUSTED
        return {"doubtful": (along, phase), "unwrapped": (along, np.where(trusted, phase, np.nan))}


class OctView(View):
    cut_title = "A-scan under the cursor (depth, px)"
    shows = "bscan", "cleaned", "denoised"

    def __init__(self) -> None:
        panels = [("Cleaned of stripes and patterns", "CET-L1"), ("Raw | denoised", "CET-L1")]
        super().__init__(panels, keep_aspect=False, least_span=0)
        self.divider = pg.InfiniteLine(movable=True, pen=pg.mkPen("#00c8ff", width=3))
        self.panels[-1].plot.addItem(self.divider, ignoreBounds=True)
        self.divider.sigDragged.connect(lambda: self.changed.emit())

    def _place_tools(self, width: float, height: float) -> None:
        super()._place_tools(width, height)
        self.box.setPos(0.7 * width, 0.42 * height)
        self.divider.setBounds((0, width))
        self.divider.setValue(width / 2)

    def paint(self, result: Result, unit: Unit, veil: bool) -> None:
        extent, split = self.fit(result), round(self.divider.value())
        levels = self.levels.update(result["bscan"])
        self.panels[0].show(result["cleaned"], levels, extent)
        both = np.hstack([result["bscan"][:, :split], result["denoised"][:, split:]])
        self.panels[1].show(both, levels, extent)

    def cut(self, result: Result) -> Curves:
        rows, columns = result["bscan"].shape
        column = int(np.clip(self.pointer[0] if self.pointer else columns // 2, 0, columns - 1))
        return {name: (np.arange(rows), result[name][:, column]) for name in ("bscan", "denoised")}


def panel_for(output: Output) -> tuple[str, str]:
    """Return an array's title, which pyqtgraph reads as HTML, and its colour map."""
    title = f"{output.name} ({output.unit})" if output.unit else output.name
    return html.escape(printable(title)), "CET-C1" if output.cyclic else "viridis"


class RowView(View):
    """For any mode: its outputs side by side, with the measurement last."""

    cut_title = "Along the row under the cursor (camera px)"

    def __init__(self, outputs: tuple[Output, ...]) -> None:
        super().__init__([panel_for(output) for output in outputs], keep_aspect=True, least_span=0)
        self._outputs, self.shows = outputs, tuple(output.name for output in outputs)
        self._levels = [*(Levels(0) for _ in outputs[1:]), self.levels]

    def paint(self, result: Result, unit: Unit, veil: bool) -> None:
        extent = self.fit(result)
        for panel, output, levels in zip(self.panels, self._outputs, self._levels, strict=True):
            image, levels.locked = as_image(result[output.name]), self.levels.locked
            panel.show(image, TURN if output.cyclic else levels.update(image), extent)

    def cut(self, result: Result) -> Curves:
        (down, across), image = pitch(result), measured(result)
        row = np.clip(
            self.pointer[1] // down if self.pointer else len(image) // 2, 0, len(image) - 1
        )
        return {"measured": (across * np.arange(image.shape[1]), image[int(row)])}


_ARRANGEMENTS: dict[str, type[PhaseView | OctView]] = {"phase": PhaseView, "scan": OctView}
Arrangement = type[PhaseView | OctView] | tuple[Output, ...]


def arrangement_of(result: Result) -> Arrangement:
    """Return the view that a result's layout asks for or, failing that, the outputs for a row."""
    kind, last = _ARRANGEMENTS.get(result.layout.view), result.measured or ""
    if kind and result.keys() >= set(kind.shows):
        return kind
    on_grid = (o for o in result.layout.outputs if o.grid == "result" and o.name in result)
    others = [output for output in on_grid if output.name != last]
    return (*others[: _MOST_PANELS - 1], result.layout.output(last))


def view_for(arrangement: Arrangement) -> View:
    return RowView(arrangement) if isinstance(arrangement, tuple) else arrangement()
