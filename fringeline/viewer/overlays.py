"""The tools that lie on an image. Each shows what the board holds, and changes that when moved."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from fringeline.common.lengths import length_text
from fringeline.common.text import printable
from fringeline.viewer import pictures, places
from fringeline.viewer.board import Board
from fringeline.viewer.geometry import Point, Scale
from fringeline.viewer.image_plot import ImagePlot

_REGION, _ZERO, _PUPIL, _BOX, _BLUE = "#ff6ec7", "#7dff7d", "#00c8ff", "#ffb000", "#00c8ff"
_SHADE = 0, 0, 0, 150  # behind a text


def _pen(colour: str) -> Any:
    return pg.mkPen(colour, width=2)


class Overlay:
    def __init__(self, board: Board, plot: ImagePlot) -> None:
        self.board, self._plot, self.items = board, plot, list[Any]()
        self._shown: object = None
        self.build()

    def build(self) -> None:
        """Add the items that are always there."""

    def state(self) -> object:
        """Return all that its items depend on."""
        raise NotImplementedError

    def place(self) -> None:
        raise NotImplementedError

    def add(self, item: Any) -> Any:
        self._plot.plot.addItem(item, ignoreBounds=True)
        self.items.append(item)
        return item

    def clear(self) -> None:
        while self.items:
            self._plot.plot.removeItem(item := self.items.pop())
            item.deleteLater()

    def follow(self) -> None:
        held = any(getattr(i, "isMoving", 0) or getattr(i, "moving", 0) for i in self.items)
        if not held and (state := self.state()) != self._shown:
            self._shown = state
            self.place()
        for item in self.items:  # a drag that draws must pass through them
            if isinstance(item, pg.ROI):
                fixed = self.board.tool or hasattr(item, "by_handles")
                item.translatable = bool(item.handles) and not fixed
                for handle in item.getHandles():
                    handle.setVisible(not self.board.tool)

    def on_move(self, roi: pg.ROI, signal: Any, do: Callable[[], object]) -> None:
        """Have this done when the user, and not `place`, changes a region of interest."""
        signal.connect(lambda *_: None if getattr(roi, "placing", False) else do())


class Probes(Overlay):
    """The box whose mean is traced, and the line that is a profile and a ruler."""

    def build(self) -> None:
        self.line = self.add(pg.LineSegmentROI([(0, 0), (1, 0)], pen=_pen("w"), rotatable=False))
        self.box = self.add(pg.RectROI((0, 0), (1, 1), pen=_pen(_BOX), rotatable=False))
        self.box.setZValue(20)
        self.line.setZValue(35)  # it is thin, so it lies over all that is grabbed by its inside
        self.length = self.add(pg.TextItem(color="w", anchor=(1, 1), fill=_SHADE))
        self.on_move(self.line, self.line.sigRegionChanged, self._take_line)
        self.on_move(self.box, self.box.sigRegionChanged, self._take_box)

    def _take_box(self) -> None:
        self.board.set(box=(*self.box.pos(), *self.box.size()))

    def _take_line(self) -> None:
        ends = (self.line.mapToParent(handle.pos()).toTuple() for handle in self.line.getHandles())
        self.board.set(line=tuple(ends))
        self._measure()

    def _measure(self) -> None:
        line = self.board.line
        self.length.setText(length_text(*Scale.of(self.board.result).distance(*line)))
        self.length.setPos(*line[1])

    def state(self) -> object:
        return self.board.box, self.board.line, Scale.of(self.board.result)

    def place(self) -> None:
        self.box.placing = self.line.placing = True
        self.box.setPos(self.board.box[:2])
        self.box.setSize(self.board.box[2:])
        self.line.setPos(0, 0)
        for handle, end in zip(self.line.getHandles(), self.board.line, strict=True):
            self.line.movePoint(handle, end)
        self.box.placing = self.line.placing = False
        self._measure()


class Regions(Overlay):
    """The regions, the mask and the pupil. A change that the pipeline refuses springs back."""

    def state(self) -> object:
        settings = self.board.settings
        return places.places_of(settings), settings.get("zero")

    def place(self) -> None:
        self.clear()
        settings, self._sketch = self.board.settings, self.add(pg.PlotCurveItem(pen=_pen(_REGION)))
        for name, outline in places.places_of(settings).items():
            ((kind, value),) = outline.items()
            if kind == "png":
                continue
            wide = name in (places.MASK, places.PUPIL)
            colour = _ZERO if name == settings.get("zero") else _PUPIL if wide else _REGION
            roi = self.add(self._roi(name, kind, value, colour))
            roi.setZValue(30)
            if wide:  # it covers most of the picture, so only its handles move it
                roi.by_handles = True
                if kind != "polygon":
                    roi.addTranslateHandle([0.5, 0])
            text = self.add(pg.TextItem(printable(name), color=colour, anchor=(0, 1), fill=_SHADE))
            text.setPos(*(np.min(value, 0) if kind == "polygon" else value[:2]))
            if self.board.link:
                roi.sigRegionChangeFinished.connect(partial(self._moved, name, kind))
            while roi.handles and not self.board.link:
                roi.removeHandle(0)

    def _roi(self, name: str, kind: str, value: Any, colour: str) -> pg.ROI:
        style = {"pen": _pen(colour), "rotatable": False}
        if kind == "polygon":
            return _Polygon(value, closed=True, **style)
        shape = pg.CircleROI if name == places.PUPIL else pg.RectROI if kind == "box" else _Ellipse
        return shape(value[:2], value[2:], **style)

    def _moved(self, name: str, kind: str, roi: pg.ROI) -> None:
        corners = [roi.mapToParent(handle.pos()).toTuple() for handle in roi.getHandles()]
        value = np.round(corners if kind == "polygon" else (*roi.pos(), *roi.size()), 1).tolist()
        self._change(places.moved(self.board.settings, name, {kind: value}))

    def _change(self, changes: places.Values) -> None:
        assert self.board.link
        self.board.link.configure(**changes)
        self._shown = None
        self.board.set(tool=None)

    def draw(self, path: list[Point], whole: bool) -> None:
        if not (tool := self.board.tool):
            return
        ((kind, value),) = (outline := places.outline_of(tool, path)).items()
        if whole:
            return self._change(places.drawn(self.board.settings, tool, outline))
        if kind == "polygon":
            return self._sketch.setData(*np.transpose(path))
        turn = np.linspace(0, 2 * np.pi, 65)
        unit = (np.cos(turn), np.sin(turn)) if kind == "ellipse" else _SQUARE
        self._sketch.setData(*(value[n] + value[n + 2] * (1 + unit[n]) / 2 for n in (0, 1)))


_SQUARE = np.array([-1, 1, 1, -1, -1]), np.array([-1, -1, 1, 1, -1])


class _Ellipse(pg.EllipseROI):  # type: ignore[misc]
    def _addHandles(self) -> None:
        rim = (1 + 0.5**0.5) / 2
        self.addScaleHandle([rim, rim], [1 - rim, 1 - rim])  # none turns it, as no setting could


class _Polygon(pg.PolyLineROI):  # type: ignore[misc]
    def addSegment(self, *ends: Any, **where: Any) -> None:
        super().addSegment(*ends, **where)
        for segment in self.segments:  # a click would add a corner
            segment.setAcceptedMouseButtons(Qt.MouseButton.NoButton)


class Divider(Overlay):
    def build(self) -> None:
        self.line = self.add(pg.InfiniteLine(movable=True, pen=pg.mkPen(_BLUE, width=3)))
        self.line.setZValue(40)
        self.line.sigDragged.connect(lambda: self.board.set(divider=self.line.value()))

    def state(self) -> object:
        return self.board.divider

    def place(self) -> None:
        self.line.setValue(self.board.divider)


class Slab(Overlay):
    """The rows of the en-face picture. One that follows the surface is drawn at its median."""

    def build(self) -> None:
        brush, steers = pg.mkBrush(0, 200, 255, 25), bool(self.board.link)
        self.band = self.add(
            pg.LinearRegionItem(
                (0, 1), "horizontal", pg.mkBrush(None), _pen(_BLUE), brush, movable=steers
            )
        )
        self.items += self.band.lines
        self.on_move(self.band, self.band.sigRegionChangeFinished, self._moved)

    def clear(self) -> None:
        del self.items[1:]
        super().clear()

    def _moved(self) -> None:
        assert self.board.link
        origin, from_top = self._rows()[0], self.board.settings.get("slab_from") == "top"
        first, end = (round(row - origin) for row in self.band.getRegion())
        first = max(first, 0) if from_top else first
        self.board.link.configure(slab=[first, max(end, first + 1)])
        self._shown = None

    def _rows(self) -> tuple[float, int, int]:
        origin, first, end = self.board.result.info.get("slab", (0, 0, 0))
        first, end = self.board.settings.get("slab") or (first, end)
        return round(origin), first, end

    def state(self) -> object:
        return self._rows()

    def place(self) -> None:
        (origin, first, end), self.band.placing = self._rows(), True
        self.band.setRegion((origin + first, origin + end))
        self.band.placing = False


class Cross(Overlay):
    """Where the volume is cut and, as a thin line, how far the scan has got."""

    def build(self) -> None:
        self.lines = [self.add(pg.InfiniteLine(0, a, _pen(_BOX), movable=True)) for a in (0, 90)]
        self._front = self.add(pg.InfiniteLine(0, 0, _BLUE))
        for line in self.lines:
            line.sigDragged.connect(self._moved)
        self.grip = self.add(pg.TargetItem(size=16, symbol="o", pen=_pen(_BOX)))
        self.on_move(self.grip, self.grip.sigPositionChanged, self._gripped)

    def _gripped(self) -> None:
        self.board.set(cut=(int(self.grip.pos().y()), int(self.grip.pos().x())))
        self._place_lines()

    def _moved(self) -> None:
        self.board.set(cut=tuple(int(line.value()) for line in self.lines))

    def state(self) -> object:
        return pictures.cut_place(self.board), self.board.result.info["volume"]["slice"]

    def place(self) -> None:
        self._front.setValue(self.board.result.info["volume"]["slice"] + 1)
        self.grip.placing = True
        self.grip.setPos(*np.add(pictures.cut_place(self.board)[::-1], 0.5))
        self.grip.placing = False
        self._place_lines()

    def _place_lines(self) -> None:
        for line, place in zip(self.lines, pictures.cut_place(self.board), strict=True):
            line.setValue(place + 0.5)


def overlays_for(board: Board, shows: str) -> list[type[Overlay]]:
    """Return the tools that belong on a picture."""
    in_volume = "volume" in board.result.info and "denoised" in board.result
    if shows == pictures.MEASUREMENT:
        return [Probes, Regions]
    if shows == pictures.COMPARED:
        return [Probes, Regions, Divider]
    if in_volume and shows in (pictures.ALONG, pictures.ACROSS):
        return [Slab]
    return [Cross] if in_volume and shows.startswith("enface") else []
