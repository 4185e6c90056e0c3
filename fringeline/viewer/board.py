"""What all panels share, apart from any widget."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import numpy as np

from fringeline.common.messages import Result
from fringeline.viewer.geometry import Box, Point, extent_of
from fringeline.viewer.link import Link
from fringeline.viewer.sources import LiveSource, RecordedSource
from fringeline.viewer.state import Unit
from fringeline.viewer.trace import Trace
from fringeline.viewer.volume import Volume

_SCALES = "pitch_px", "pixel_um", "nm_per_rad"


@dataclass
class Board:
    """Places are in camera pixels, as regions are.

    Attributes
    ----------
    pictures
        The last of each that was asked for, with its description.
    box, line, divider
        The tools for a mean over time, for a profile and a length, and for raw against denoised.
    zoom
        What the panels on the result's grid show; None is all of it.
    tool
        What the next drag on an image draws.
    cut
        The slice and the A-scan at which a volume is cut.
    """

    source: LiveSource | RecordedSource
    link: Link | None = None
    result: Result = field(default_factory=Result)
    pictures: dict[str, tuple[np.ndarray, Any]] = field(default_factory=dict)
    timings: list[dict[str, float]] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)
    volume: Volume = field(default_factory=Volume)
    wavelength_nm: float | None = None  # typed in, for results that have none
    veil: bool = True
    locked: bool = False
    pointer: Point | None = None
    box: Box = (0, 0, 1, 1)
    line: tuple[Point, Point] = ((0, 0), (1, 0))
    divider: float = 0
    zoom: Box | None = None
    tool: str | None = None
    cut: tuple[int, int] | None = None
    camera_shown: bool = False
    stale: bool = False  # something has changed that the panels do not show yet
    name: str = field(default_factory=lambda: uuid4().hex)  # among a pipeline's viewers
    _size: tuple[float, float] = (0, 0)

    def set(self, **changes: Any) -> None:
        vars(self).update(changes, stale=True)

    @property
    def unit(self) -> Unit:
        return Unit.of(self.result, self.result.info.get("wavelength_nm") or self.wavelength_nm)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings behind the result that is shown."""
        if isinstance(self.source, RecordedSource):
            return self.source.settings()
        return self.link.settings if self.link else {}

    def placed(self, result: Result) -> Result:
        """Return a result. A blank one has no grid or scale of its own, and gets the last one's."""
        like, source = self.result, self.source
        if result.blank and not like and isinstance(source, RecordedSource):
            like = source.first_lit() or like
        if not (result.blank and like.grid and like.layout.mode == result.layout.mode):
            return result
        own = {key: value for key, value in result.info.items() if key not in _SCALES}
        arrays = {
            name: result.layout.output(name).filled(like.grid)
            if each.shape == result.grid
            else each
            for name, each in result.items()
        }
        info = own | {key: like.info[key] for key in _SCALES if key in like.info}
        return replace(result, arrays=arrays, info=info)

    def take_pictures(self, result: Result) -> None:
        """Keep the pictures that ride on a result, but for those that another viewer asked for."""
        for name in result.keys() & set(result.layout.pictures):
            about = result.info.get(name) or {}
            if about.get("asker", self.name) == self.name:
                self.pictures[name] = result[name], about

    def fit(self, result: Result) -> None:
        """Put the tools back on the frame, if that has a new size."""
        width, height = extent_of(result)[2:]
        if not np.allclose((width, height), self._size, rtol=0.03):
            self._size, self.zoom, self.divider = (width, height), None, width / 2
            left = 0.7 if result.layout.view == "scan" else 0.42
            self.box = left * width, 0.42 * height, 0.16 * width, 0.16 * height
            self.line = (0.1 * width, 0.5 * height), (0.9 * width, 0.5 * height)
