"""Settings that name parts of the frame: regions, and a mask.

A mask's file is read when the setting is given, and the setting then holds the mask itself. So a
recording has it, and a replay needs no file.
"""

import base64
import io
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from fringeline.common.arrays import Shape
from fringeline.common.errors import FringelineError
from fringeline.common.messages import MAX_SIDE, Result, check_layout
from fringeline.measure import shapes
from fringeline.measure.shapes import Cover
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.tables import MAY_NAME_FILES, file_named, named_tables, table_of

MOST_REGIONS, MOST_CORNERS = 32, 200  # which keep a result's header within its limit
Coordinate = Annotated[float, Field(ge=-10 * MAX_SIDE, le=10 * MAX_SIDE)]
_Length = Annotated[Coordinate, Field(gt=0)]
_Box = tuple[Coordinate, Coordinate, _Length, _Length]
_Corners = Annotated[
    list[tuple[Coordinate, Coordinate]], Field(min_length=3, max_length=MOST_CORNERS)
]


class _Place(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    box: _Box | None = None
    ellipse: _Box | None = None
    polygon: _Corners | None = None
    png: str | None = None  # a mask, in base 64

    @model_validator(mode="before")
    @classmethod
    def _read_mask(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, Mapping):
            value = {"mask": value}
        if len(value) != 1:
            raise ValueError("give one of box, ellipse, polygon and mask")
        if "mask" not in value:
            return value
        mask = value["mask"]
        return {"png": _encode(_read(mask, info) if isinstance(mask, str | Path) else mask)}

    @model_validator(mode="after")
    def _is_whole(self) -> "_Place":
        if not self.model_dump(exclude_none=True):
            raise ValueError("it has no outline")
        if self.png is not None:
            _decode(self.png)
        return self


def _read(name: str | Path, info: ValidationInfo) -> np.ndarray:
    from fringeline.acquire.files import open_stack  # its decoders are slow to load

    stack = open_stack(file_named(name, info), lenient=True)
    if len(stack) != 1:
        raise ValueError(f"a mask is one frame, and {stack.name} has {len(stack)}")
    return next(iter(stack))


def _encode(mask: Any) -> str:
    """Values over half of the largest are inside, so that a smoothed or JPEG edge stays put."""
    if (pixels := np.asarray(mask)).ndim != 2 or pixels.dtype.kind not in "buif":
        raise ValueError("give a box, ellipse, polygon or mask, which is a file or a 2-D array")
    check_layout(pixels.shape, np.dtype(np.uint8))
    pixels = np.nan_to_num(pixels.astype(np.float32))
    if not (inside := pixels > max(pixels.max() / 2, 0)).any():
        raise ValueError("the mask is empty")
    Image.fromarray(inside).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def _decode(png: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"]) as image:
            check_layout(image.size, np.dtype(np.uint8))
            return np.asarray(image.convert("1"))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("png is no PNG picture in base 64") from error


Place = Annotated[Any, AfterValidator(table_of(_Place)), MAY_NAME_FILES]
Places = Annotated[Any, AfterValidator(named_tables(_Place, MOST_REGIONS)), MAY_NAME_FILES]


class MaskSettings(Settings):
    mask: Place = setting(None, "A pupil, as a mask's file or a region's outline. All else is NaN.")


class RegionsAlone(Settings):
    regions: Places = setting(
        None, 'Parts to measure, by name: {"cell": {"box": [left, top, width, height]}}.'
    )


class RegionSettings(RegionsAlone, MaskSettings):
    pass


class Grid(NamedTuple):
    """How a result's pixels lie on those in which places are given."""

    shape: Shape
    pitch: tuple[float, float]
    frame: Shape

    @classmethod
    def of(cls, result: Result, array: np.ndarray, frame: np.ndarray) -> "Grid":
        """A result without `pitch_px` does not lie on the frame, or does so pixel for pixel."""
        pitch = result.info.get("pitch_px")
        shape, given = ((each.shape[0], each.shape[1]) for each in (array, frame))
        return cls(shape, (pitch[0], pitch[1]), given) if pitch else cls(shape, (1, 1), shape)


def cover_of(place: dict[str, Any], grid: Grid) -> Cover:
    """Return how a region or a mask, as its setting holds it, covers a grid."""
    ((kind, value),) = place.items()
    if kind == "png":
        if (mask := _decode(value)).shape != grid.frame:
            raise FringelineError(f"A mask is {mask.shape}, where {grid.frame} is needed.")
        return shapes.mask_cover(mask, grid.shape, grid.pitch)
    return shapes.polygon_cover(_corners(kind, value), grid.shape, grid.pitch)


def _corners(kind: str, value: Any) -> np.ndarray:
    outline = {"box": shapes.box_corners, "ellipse": shapes.ellipse_corners}.get(kind)
    return outline(*value) if outline else np.array(value)


def misses_frame(place: dict[str, Any], grid: Grid) -> bool:
    """Return whether most of an outline is off the frame, unless it is meant to take in all."""
    ((kind, value),) = place.items()
    if kind == "png":
        return False
    x, y = _corners(kind, value).T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    inside = cover_of(place, grid).shares.sum() * grid.pitch[0] * grid.pitch[1]
    return bool(inside < min(area, grid.frame[0] * grid.frame[1]) / 2)


class Atlas:
    """The mask and the regions on each grid that a stream has lately had."""

    def __init__(self, mask: dict[str, Any] | None, regions: dict[str, Any] | None = None) -> None:
        self._mask, self._regions = mask, regions or {}
        self.outside, self.covers = lru_cache(4)(self._outside), lru_cache(4)(self._covers)

    def _outside(self, grid: Grid) -> np.ndarray | None:
        """Return the pixels of which the mask covers under half."""
        return cover_of(self._mask, grid).on(grid.shape) < 0.5 if self._mask else None

    def _covers(self, grid: Grid) -> dict[str, Cover]:
        """Return each region's part inside the mask."""
        covers = {name: cover_of(place, grid) for name, place in self._regions.items()}
        if (outside := self.outside(grid)) is None:
            return covers
        return {
            name: Cover.of(cover.shares * ~outside[cover.box], cover.top, cover.left)
            for name, cover in covers.items()
        }
