"""The measurement as a surface. This alone needs OpenGL."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QOpenGLContext
from PySide6.QtWidgets import QLabel

from fringeline.common.layout import TRUSTED
from fringeline.common.lengths import length_text
from fringeline.common.text import printable
from fringeline.viewer.pictures import MEASUREMENT, picture_of
from fringeline.viewer.state import Levels
from fringeline.viewer.widgets import Panel

_SIDE = 128  # vertices
_HEIGHT = 0.3  # of the colours' range, beside the longer side


class SurfacePanel(Panel):
    """It has a window of its own, or the main one would have to be painted through OpenGL."""

    title = "3-D surface"

    def build(self) -> None:
        self.setWindowTitle(f"Fringeline: {self.title}")
        self.resize(720, 560)
        self.surface, self._levels = None, Levels(0)
        try:
            if not QOpenGLContext().create():
                raise ImportError
            from pyqtgraph import opengl
        except (ImportError, OSError, AttributeError):
            note = "The 3-D view needs OpenGL, which is not available here."
            self.column.addWidget(QLabel(note, alignment=Qt.AlignmentFlag.AlignCenter))
            return
        self.scene = opengl.GLViewWidget()
        self.surface = opengl.GLSurfacePlotItem(computeNormals=False)
        self.surface.setData(z=np.zeros((2, 2)))  # an item without data cannot be painted
        self._axes = opengl.GLLinePlotItem(pos=np.zeros((2, 3)), mode="lines", glOptions="opaque")
        self.ticks = [opengl.GLTextItem(font=QFont(self.font())) for _ in range(4)]
        for item in (self.surface, self._axes, *self.ticks):
            self.scene.addItem(item)
        self.scene.setCameraPosition(distance=1.9, elevation=38, azimuth=-70)
        self._colours = pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=True) / 255
        self.column.addWidget(self.scene)

    def paint(self) -> None:
        picture = picture_of(self.board, MEASUREMENT)
        if self.surface is None or not picture or min(picture.values.shape) < 2:
            return
        grid = tuple(slice(None, None, -(-side // _SIDE)) for side in picture.values.shape)
        self._levels.locked, self._levels.least_span = self.board.locked, picture.least_span
        found, unit = self._levels.update(picture.values, picture.confidence), picture.unit
        low, high = sorted(level * unit.factor for level in found)
        height = (picture.values[grid] * unit.factor - low) / (high - low)
        height = np.nan_to_num(height).clip(-0.5, 1.5)
        colours = self._colours[(255 * height.clip(0, 1)).astype(int)]
        slope = np.gradient(height, axis=1) * height.shape[1]
        colours[..., :3] *= np.clip(0.85 + 0.06 * slope, 0.45, 1.15)[..., None]  # lit from the side
        if picture.confidence is not None:
            colours[picture.confidence[grid] <= TRUSTED] = 0.4, 0.4, 0.4, 1
        width, length = picture.extent[2:]
        sides = [picture.scale.distance((0, 0), end) for end in ((width, 0), (0, length))]
        x, y = (side / max(sides)[0] / 2 for side, _ in sides)
        self.surface.setData(
            x=np.linspace(-x, x, height.shape[1]),
            y=np.linspace(y, -y, len(height)),
            z=_HEIGHT * (height.T - 0.5),
            colors=colours.transpose(1, 0, 2).reshape(-1, 4).clip(0, 1),
        )
        z, levels = _HEIGHT / 2, (printable(f"{level:.4g} {unit.name}") for level in (low, high))
        ends = np.array([(x, -y, -z), (-x, y, -z), (-x, -y, -z), (-x, -y, z)])
        self._axes.setData(pos=ends[[2, 0, 2, 1, 2, 3]])
        texts = *(length_text(*side) for side in sides), *levels
        for tick, end, text in zip(self.ticks, ends, texts, strict=True):
            tick.setData(pos=end, text=text)
