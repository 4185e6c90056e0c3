"""One image with its colour bar."""

import math
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from fringeline.messages import Result
from fringeline.viewer.state import Levels


@dataclass(frozen=True)
class Look:
    title: str
    colours: str
    cyclic: bool = False


LOOKS = {
    "wrapped": Look("Wrapped phase (rad)", "CET-C2", cyclic=True),
    "denoised": Look("Denoised phase (rad)", "CET-C2", cyclic=True),
    "unwrapped": Look("Unwrapped phase (rad)", "viridis"),
}


class Panel:
    def __init__(self, layout: pg.GraphicsLayoutWidget, name: str) -> None:
        self.name, self._look = name, LOOKS[name]
        self.plot = layout.addPlot(title=self._look.title)
        self.plot.setAspectLocked()
        self.plot.invertY()
        self.plot.hideAxis("left")
        self.plot.hideAxis("bottom")
        self.plot.setMenuEnabled(False)
        self.plot.vb.setDefaultPadding(0)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.plot.addItem(self.image)
        colours = pg.colormap.get(self._look.colours)
        self.bar = pg.ColorBarItem(
            colorMap=colours, interactive=False, orientation="h", colorMapMenu=False, width=14
        )
        self.bar.setImageItem(self.image, insert_in=self.plot)
        self._levels = Levels()

    def show(self, result: Result) -> None:
        array = result[self.name]
        wanted = (-math.pi, math.pi)
        if not self._look.cyclic:
            wanted = self._levels.update(array, result.get("confidence"))
        self.image.setImage(np.asarray(array, np.float32), levels=wanted)
        if self.bar.levels() != wanted:
            self.bar.setLevels(wanted)
        # In camera pixels, since the sideband's own pixels need not be square.
        down, across = result.info.get("pitch_px", (1, 1))
        self.image.setRect(QRectF(0, 0, array.shape[1] * across, array.shape[0] * down))
