"""One image with its axes, its colour bar and its scale bar."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QGraphicsRectItem, QGraphicsSimpleTextItem

from fringeline.common.lengths import BAR_SHARE, length_text, length_unit, round_length
from fringeline.common.palette import COLOURS, MARKS
from fringeline.store.colours import ColourMap, table_of
from fringeline.viewer.geometry import Box, Point, Scale

_AXIS_UNITS = 5  # of its unit, that an axis spans at least


@cache
def _table(colours: ColourMap, marks: str | None) -> np.ndarray:
    """Return a palette. With `marks`, the veil's places hold that colour map's upper part."""
    table = table_of(colours).copy()
    if marks:
        table[COLOURS : COLOURS + MARKS] = pg.colormap.get(marks).map(
            np.linspace(0.5, 0.95, MARKS)
        )[:, :3]
    return table


class Canvas(pg.ViewBox):  # type: ignore[misc]
    """A drag pans, unless `draw` is set. That gets the path, and whether it is whole."""

    def __init__(self) -> None:
        super().__init__(invertY=True, enableMenu=False)
        self.draw: Callable[[list[Point], bool], None] | None = None
        self._path: list[Point] = []

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if not self.draw or event.button() != Qt.MouseButton.LeftButton:
            return super().mouseDragEvent(event, axis)
        event.accept()
        if event.isStart():
            self._path = [self.mapSceneToView(event.buttonDownScenePos()).toTuple()]
        self._path.append(self.mapSceneToView(event.scenePos()).toTuple())
        self.draw(self._path, event.isFinish())


class _Axis(pg.AxisItem):  # type: ignore[misc]
    origin = 0.0

    def setRange(self, low: float, high: float) -> None:
        super().setRange(low + self.origin, high + self.origin)


class ImagePlot(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.ci.setContentsMargins(2, 4, 6, 2)
        self.canvas, self.image = Canvas(), pg.ImageItem(axisOrder="row-major")
        self.plot = self.addPlot(
            viewBox=self.canvas, enableMenu=False, axisItems={"left": _Axis("left")}
        )
        self.plot.hideButtons()
        self.plot.addItem(self.image)
        self.bar = pg.ColorBarItem(interactive=False, colorMapMenu=False, width=10, rounding=1e-30)
        self.plot.layout.addItem(self.bar, 2, 5)
        small = QFont()
        small.setPixelSize(11)
        for axis in (self.plot.getAxis("left"), self.plot.getAxis("bottom"), self.bar.axis):
            axis.setTickFont(small)
            axis.enableAutoSIPrefix(False)
        self.plot.getAxis("left").setWidth(50)
        self.plot.getAxis("bottom").setHeight(32)
        self.bar.getAxis("left").setWidth(2)
        self.bar.axis.setWidth(40)
        self._rule = QGraphicsRectItem(self.canvas)
        self._backing = QGraphicsRectItem(self._rule)
        self._backing.setBrush(pg.mkBrush(0, 0, 0, 150))
        self._backing.setPen(pg.mkPen(None))
        self.rule_text = QGraphicsSimpleTextItem(self._rule)
        self._rule.setBrush(pg.mkBrush("w"))
        self._rule.setZValue(5)
        self.rule_text.setBrush(pg.mkBrush("w"))
        self.extent: Box = 0, 0, 0, 0
        self._scale: Scale | None = None
        self._colours = ""
        self.canvas.sigRangeChanged.connect(self._place_rule)
        self.canvas.sigResized.connect(self._place_rule)

    def draw(
        self,
        indexes: np.ndarray,
        extent: Box,
        colours: ColourMap,
        levels: tuple[float, float],
        marks: str | None = None,
    ) -> None:
        """Draw places in a colour map's `palette`. `levels` are what its ends stand for."""
        table = _table(colours, marks)
        self.image.setImage(indexes, autoLevels=False, lut=table)
        self.image.setRect(QRectF(*extent))
        if colours != self._colours:
            self._colours = colours
            self.bar.setColorMap(pg.ColorMap(None, table[:COLOURS]))
        if self.bar.levels() != levels:
            self.bar.setLevels(levels)

    def frame(self, extent: Box, scale: Scale, true_aspect: bool, unit: str = "px") -> None:
        """Say what the whole picture covers, and in which units. A new one is shown whole."""
        if (extent, scale) == (self.extent, self._scale):
            return
        resized, self.extent, self._scale = extent != self.extent, extent, scale
        ratio = scale.across / scale.down if scale.across and scale.down else 1
        self.canvas.setAspectLocked(true_aspect, ratio)
        for side, um, span in (
            ("bottom", scale.across, extent[2]),
            ("left", scale.down, extent[3]),
        ):
            size, name = length_unit(um * span / _AXIS_UNITS) if um else (1, unit)
            self.plot.getAxis(side).setScale((um or 1) / size)
            self.plot.getAxis(side).setLabel(name + " in air" * (scale.in_air and side == "left"))
        (left := self.plot.getAxis("left")).origin = scale.top
        left.linkedViewChanged(self.canvas)
        if resized:
            self.zoom_to(None)
        self._place_rule()

    def zoom_to(self, box: Box | None) -> None:
        self.canvas.setRange(QRectF(*box or self.extent), padding=0)

    def visible(self) -> Box:
        return self.canvas.viewRect().getRect()

    def _place_rule(self) -> None:
        um = (self._scale.across or 0) * self.visible()[2] if self._scale else 0
        self._rule.setVisible(um > 0)
        if um > 0:
            length = round_length(1.001 * BAR_SHARE * um)  # or rounding would make it flicker
            self.rule_text.setText(length_text(length, "µm"))
            self._rule.setRect(0, 0, length / um * self.canvas.width(), 4)
            self.rule_text.setPos(0, -self.rule_text.boundingRect().height())
            self._backing.setRect(self.rule_text.boundingRect().translated(self.rule_text.pos()))
            corner = self.canvas.mapFromView(
                pg.Point(self.extent[0], self.extent[1] + self.extent[3])
            )
            self._rule.setPos(max(corner.x(), 0) + 8, min(corner.y(), self.canvas.height()) - 12)
