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
    array: str
    title: str
    colours: str
    levels_from: str | None = None  # the array that sets the colour range; None is one turn
    keep_aspect: bool = True


_PHASE = [
    Look("wrapped", "Wrapped phase (rad)", "CET-C1"),
    Look("denoised", "Denoised phase (rad)", "CET-C1"),
    Look("unwrapped", "Unwrapped phase (rad)", "viridis", levels_from="unwrapped"),
]
_OCT = [
    Look("bscan", "Raw B-scan", "CET-L1", levels_from="bscan", keep_aspect=False),
    Look("denoised", "Denoised", "CET-L1", levels_from="bscan", keep_aspect=False),
]


def looks_for(result: Result) -> list[Look]:
    return [look for look in (_OCT if "bscan" in result else _PHASE) if look.array in result]


class Panel:
    def __init__(self, layout: pg.GraphicsLayoutWidget, look: Look) -> None:
        self.look = look
        self.plot = layout.addPlot(title=self.look.title)
        self.plot.setPreferredWidth(1000)  # equal shares, whatever the titles' lengths
        self.plot.setAspectLocked(look.keep_aspect)
        self.plot.invertY()
        self.plot.hideAxis("left")
        self.plot.hideAxis("bottom")
        self.plot.setMenuEnabled(False)
        self.plot.vb.setDefaultPadding(0)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.plot.addItem(self.image)
        colours = pg.colormap.get(self.look.colours)
        self.bar = pg.ColorBarItem(
            colorMap=colours, interactive=False, orientation="h", colorMapMenu=False, width=14
        )
        self.bar.setImageItem(self.image, insert_in=self.plot)
        self._levels = Levels()

    def show(self, result: Result) -> None:
        array = result[self.look.array]
        wanted = (-math.pi, math.pi)
        if self.look.levels_from:
            wanted = self._levels.update(result[self.look.levels_from], result.get("confidence"))
        self.image.setImage(np.asarray(array, np.float32), levels=wanted)
        if self.bar.levels() != wanted:
            self.bar.setLevels(wanted)
        # In camera pixels, since the sideband's own pixels need not be square.
        down, across = result.info.get("pitch_px", (1, 1))
        self.image.setRect(QRectF(0, 0, array.shape[1] * across, array.shape[0] * down))
