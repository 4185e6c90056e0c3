"""Settings, flags and checks that several modes have."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Flag
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Work

NON_FINITE = Flag(name="non_finite", text="The network's output was not finite and is withheld")
SATURATED = Flag(name="saturated", text="Saturated: lower the exposure")
_SATURATED_SHARE = 1e-3  # of a camera's pixels


def _sign_as_number(value: Any) -> Any:
    return int(value) if value in ("1", "+1", "-1") else value


Frequency = Annotated[float, Field(ge=-0.5, le=0.5)]
Sign = Annotated[Literal[1, -1], BeforeValidator(_sign_as_number)]
AnySign = Annotated[Literal[1, -1, "auto"], BeforeValidator(_sign_as_number)]


class PixelSettings(Settings):
    pixel_um: float | None = setting(
        None, "A camera pixel's size at the sample, or the distance between A-scans.", gt=0
    )


class SaturationSettings(Settings):
    saturation_level: float | None = setting(
        None, "The camera's or digitiser's highest value, if it is no usual full scale.", gt=0
    )


def note_saturation(work: Work, share: float) -> None:
    """Give the result the share of its frame that is saturated, and flag it if that matters."""
    work.result.info["saturated_fraction"] = share
    if share >= _SATURATED_SHARE:
        work.result.flags.add(SATURATED.name)


def note_scale(work: Work, size_um: tuple[float, float] | None, of_raw: bool = True) -> None:
    """Give the result its pixel size, unless it has one, from that before any resampling."""
    if size_um:
        info = work.result.info
        down, across = info.get("pitch_px", (1, 1))
        info.setdefault("pixel_um", (size_um[0] * down, size_um[1] * across))
        if of_raw:
            info["raw_pixel_um"] = size_um


def check_fits(frame: np.ndarray, background: np.ndarray | None, first_axis: int = 0) -> None:
    """Refuse a frame of another size than the background, from this axis on."""
    if background is not None and background.shape[first_axis:] != frame.shape[first_axis:]:
        raise FringelineError(
            f"The frame is {frame.shape}, but the background is {background.shape}."
        )
