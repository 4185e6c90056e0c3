"""What an image panel can show: any array of a result, and pictures made of several."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fringeline.common.layout import CONFIDENCE
from fringeline.common.messages import Result
from fringeline.store.colours import ColourMap, colour_map
from fringeline.viewer.board import Board
from fringeline.viewer.geometry import Box, Scale, as_image, extent_of
from fringeline.viewer.state import Unit

# An array's name is an identifier, so none of these can be one.
MEASUREMENT, COMPARED, REMOVED = "the measurement", "raw | denoised", "stripes and notch"
FLOW_OVER, ALONG, ACROSS = "flow over structure", "cut along", "cut across"
_LEAST_SPANS = {"rad": 0.5}  # by unit, so that a flat field does not fill the colours with noise


@dataclass(frozen=True)
class Picture:
    """Values with all that it takes to draw them.

    Attributes
    ----------
    name
        The array that its colours and its unit are those of.
    on_grid
        It lies on the result's grid, so zoom, the cursor and the tools are shared.
    over
        Values from 0 to 1 that are drawn in colour on top, where they are high.
    """

    name: str
    values: np.ndarray
    extent: Box
    unit: Unit
    colours: ColourMap = "gray"
    scale: Scale = field(default_factory=Scale)
    on_grid: bool = False
    cyclic: bool = False
    confidence: np.ndarray | None = None
    over: np.ndarray | None = None

    @property
    def least_span(self) -> float:
        measured = self.confidence is not None and self.name != "uncertainty"
        return _LEAST_SPANS.get(self.unit.name, 0) if measured else 0


def _array(board: Board, name: str) -> Picture:
    result = board.result
    values, output = as_image(result[name]), result.layout.output(name)
    colours, scale = colour_map(result.layout, name), Scale.of(result)
    plain = Picture(name, values, (0, 0, values.shape[1], len(values)), Unit(output.unit), colours)
    if name.startswith("enface") and "volume" in result.info:
        scale = Scale(scale.across, result.info["volume"]["bscan_um"])
        unit = Unit(result.layout.output("bscan").unit * (name == "enface"))
        values = board.volume.from_above(result, name)
        return replace(plain, values=values, scale=scale, unit=unit, colours="gray")
    if result[name].shape != result.grid:
        return plain
    judged = colours != "gray" and name != CONFIDENCE and CONFIDENCE in result
    return replace(
        plain,
        extent=extent_of(result),
        scale=scale,
        on_grid=True,
        cyclic=output.cyclic,
        confidence=as_image(result[CONFIDENCE]) if judged else None,
    )


def _measurement(board: Board) -> Picture:
    return replace(_array(board, board.result.measured or ""), unit=board.unit)


def _compared(board: Board) -> Picture:
    raw, split = _array(board, "bscan"), max(round(board.divider), 0)
    return replace(
        raw, values=np.hstack([raw.values[:, :split], board.result["denoised"][:, split:]])
    )


def _removed(board: Board) -> Picture:
    raw = _array(board, "bscan")
    return replace(raw, values=raw.values - board.result["cleaned"], colours="viridis")


def _flow_over(board: Board) -> Picture:
    return replace(_array(board, "denoised"), over=board.result["flow"])


def cut_place(board: Board) -> tuple[int, int]:
    """Return the slice and the A-scan at which the volume is cut; by default its middle."""
    slices, columns = board.result.info["volume"]["slices"], board.result["denoised"].shape[1]
    number, column = board.cut or (slices // 2, columns // 2)
    return min(max(number, 0), slices - 1), min(max(column, 0), columns - 1)


def _along(board: Board) -> Picture | None:
    cut = board.volume.along(cut_place(board)[0])
    return None if cut is None else replace(_array(board, "denoised"), values=cut)


def _across(board: Board) -> Picture | None:
    if (cut := board.volume.across(cut_place(board)[1])) is None:
        return None
    scan, about = _array(board, "denoised"), board.result.info["volume"]
    extent, scale = (0, 0, about["slices"], scan.extent[3]), scan.scale
    return Picture(
        scan.name, cut, extent, scan.unit, scale=scale._replace(across=about["bscan_um"])
    )


# Each with the arrays that it needs.
_MADE: dict[str, tuple[set[str], Callable[[Board], Picture | None]]] = {
    MEASUREMENT: (set(), _measurement),
    COMPARED: ({"bscan", "denoised"}, _compared),
    REMOVED: ({"bscan", "cleaned"}, _removed),
    FLOW_OVER: ({"denoised", "flow"}, _flow_over),
    ALONG: ({"denoised"}, _along),
    ACROSS: ({"denoised"}, _across),
}


def arrays_of(result: Result) -> list[str]:
    return [name for name in result if name not in result.layout.pictures and result[name].size]


def offered(result: Result) -> list[str]:
    """Return the names of all pictures that this result gives."""
    made = [name for name, (needs, _) in _MADE.items() if needs <= result.keys()]
    cuts = () if "volume" in result.info else (ALONG, ACROSS)
    return [name for name in made if name not in cuts] + arrays_of(result)


def picture_of(board: Board, name: str) -> Picture | None:
    if name not in offered(board.result):
        return None
    return _MADE[name][1](board) if name in _MADE else _array(board, name)
