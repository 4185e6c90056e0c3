"""A panel for any array or picture. One with a single row is a curve."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF

from fringeline.common.layout import TRUSTED
from fringeline.common.palette import COLOURS, MARKS, indexes
from fringeline.common.text import printable
from fringeline.store.colours import TURN
from fringeline.viewer.geometry import Box
from fringeline.viewer.image_plot import ImagePlot
from fringeline.viewer.overlays import Overlay, Regions, overlays_for
from fringeline.viewer.pictures import MEASUREMENT, Picture, offered, picture_of
from fringeline.viewer.state import Levels
from fringeline.viewer.widgets import RED, Choice, Field, Panel, label

_LEAST_OVER = 0.25  # of flow, from 0 to 1; still tissue has a third of that


class ImagePanel(Panel):
    title = "Image"
    fast = True

    def build(self) -> None:
        self.shows = self.shows or MEASUREMENT
        self.choice, self.caption = Choice(self._choose), label()
        self.ends = [Field(lambda _: self.board.set(), word, 52) for word in ("low", "high")]
        self.add_row(self.choice, self.caption, *self.ends, stretch=0)
        self.plot = ImagePlot()
        self._curves: pg.GraphicsLayoutWidget | None = None
        self.column.addWidget(self.plot)
        self.picture: Picture | None = None
        self.levels, self.range = Levels(0), (0.0, 1.0)
        self.overlays: dict[type[Overlay], Overlay] = {}
        self._zoom: Box | None = None
        self.plot.scene().sigMouseMoved.connect(self._hover)
        self.plot.canvas.sigRangeChangedManually.connect(self._zoomed)

    def _choose(self, name: object) -> None:
        self.shows, self.levels = str(name), Levels(0)
        for end in self.ends:
            end.clear()
        self.board.set()

    def _hover(self, position: QPointF) -> None:
        canvas = self.plot.canvas
        if self.picture and self.picture.on_grid and canvas.sceneBoundingRect().contains(position):
            self.board.set(pointer=canvas.mapSceneToView(position).toTuple())

    def _zoomed(self) -> None:
        if self.picture and self.picture.on_grid:
            self._zoom = self.plot.visible()
            self.board.set(zoom=self._zoom)

    def paint(self) -> None:
        board = self.board
        self.choice.offer(offered(board.result), self.shows)
        self.picture = picture = picture_of(board, self.shows)
        self._follow_tools(overlays_for(board, self.shows) if picture else [])
        is_curve = picture is not None and min(picture.values.shape) == 1 and not picture.on_grid
        self.plot.setVisible(not is_curve)
        if self._curves:
            self._curves.setVisible(is_curve)
        if not picture:
            self.caption.setText("absent")
            return self.plot.image.clear()
        self.caption.setText(printable(f"{picture.unit.quantity} {picture.unit.name}".strip()))
        return self._draw_curve(picture) if is_curve else self._draw(picture)

    def _draw(self, picture: Picture) -> None:
        board, factor = self.board, picture.unit.factor
        self.levels.locked, self.levels.least_span = board.locked, picture.least_span
        found = TURN if picture.cyclic else self.levels.update(picture.values, picture.confidence)
        if picture.name == "amplitude":  # from zero, so that even light looks even
            found = 0, found[1]
        # A negative factor, as in a bubble, turns the colours round with the bar.
        ends = self._typed(sorted(level * factor for level in found))
        self.range = ends[0] / factor, ends[1] / factor
        trust = picture.confidence if board.veil and not picture.cyclic else None
        places = indexes(picture.values, self.range, None if trust is None else trust <= TRUSTED)
        if picture.over is not None:
            high = picture.over > _LEAST_OVER
            places[high] = COLOURS + (MARKS - 1) * picture.over[high].clip(max=1)
        marks = None if picture.over is None else "inferno"
        self.plot.draw(places, picture.extent, picture.colours, ends, marks)
        # A B-scan fills its panel, since its depth is often a fraction of its width.
        from_above = picture.name.startswith("enface") and all(picture.scale[:2])
        true_aspect = from_above or board.result.layout.view != "scan"
        self.plot.frame(picture.extent, picture.scale, true_aspect)
        if picture.on_grid and board.zoom != self._zoom:
            self._zoom = board.zoom
            self.plot.zoom_to(board.zoom)

    def _typed(self, found: list[float]) -> tuple[float, float]:
        """Return the range with any ends that were typed. Those that make no range turn red."""
        try:
            low, high = (float(end.text() or f) for end, f in zip(self.ends, found, strict=True))
        except ValueError:
            low = high = math.nan
        usable = 0 < high - low < math.inf
        for end in self.ends:
            if end.styleSheet() != (style := "" if usable else f"color: {RED}"):
                end.setStyleSheet(style)
        return (low, high) if usable else (found[0], found[1])

    def _draw_curve(self, picture: Picture) -> None:
        if not self._curves:
            self._curves = pg.GraphicsLayoutWidget()
            self.curve = self._curves.addPlot(enableMenu=False).plot(pen="w", connect="finite")
            self.column.addWidget(self._curves)
        self.curve.setData(picture.values.ravel() if np.isfinite(picture.values).any() else [])

    def _follow_tools(self, kinds: list[type[Overlay]]) -> None:
        for kind in self.overlays.keys() - kinds:
            self.overlays.pop(kind).clear()
        for kind in kinds:
            self.overlays[kind] = self.overlays.get(kind) or kind(self.board, self.plot)
            self.overlays[kind].follow()
        regions = self.overlays.get(Regions) if self.board.tool else None
        self.plot.canvas.draw = regions.draw if isinstance(regions, Regions) else None
