"""The stages that clean and denoise a B-scan."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator

from fringeline.common.arrays import LARGEST, Float, Shape
from fringeline.common.errors import FrameError, FringelineError
from fringeline.common.layout import Output
from fringeline.engine.families import Fen2n
from fringeline.modes.shared import NON_FINITE, Frequency, PixelSettings
from fringeline.pipeline.settings import NetworkSettings, Settings, setting
from fringeline.pipeline.stage import Change, OrderedStage, Stage, State, Work
from fringeline.preprocess.oct.notch import find_patterns, notch
from fringeline.preprocess.oct.stripes import BlockHistory, remove_stripes

SEARCH_EVERY = 128  # frames: under 1% of them pay for the search
_DENOISERS = "fen2n-fast", "fen2n", "none"
_MISSING = "missing"  # in a frame's scratch: the pixels that were filled in


def scan_outputs(unit: str) -> tuple[Output, ...]:
    """Return the declarations of a B-scan's three arrays, which all have the first stage's unit."""
    return tuple(Output(name=name, unit=unit) for name in ("bscan", "cleaned", "denoised"))


def real(frame: np.ndarray) -> Float:
    if frame.dtype.kind == "c":
        raise FrameError("OCT frames are real; take the magnitude of complex data, in dB.")
    with np.errstate(over="ignore"):
        return frame.astype(np.float32, order="C")


def finite(background: np.ndarray | None) -> Float | None:
    if background is None:
        return None
    if not np.isfinite(values := real(background)).all():
        raise FringelineError("The background has values that are NaN or infinite.")
    return values


class ScanScale(PixelSettings):
    depth_um: float | None = setting(None, "The depth that one row of a B-scan spans.", gt=0)

    def check(self) -> None:
        if bool(self.pixel_um) != bool(self.depth_um):
            raise FringelineError("For OCT, pixel_um and depth_um go together.")

    def size_um(self) -> tuple[float, float] | None:
        return (self.depth_um, self.pixel_um) if self.depth_um and self.pixel_um else None


def _flat_as_pairs(value: Any) -> Any:
    """The command line gives one flat list, and so may a user with one frequency."""
    if isinstance(value, list | tuple) and all(isinstance(v, str | int | float) for v in value):
        return [value[at : at + 2] for at in range(0, len(value), 2)]
    return value


class NotchSettings(Settings):
    notch: Literal["auto", "none"] = setting("auto", "Search for periodic patterns to remove.")
    notch_frequencies: Annotated[
        list[tuple[Frequency, Frequency]], BeforeValidator(_flat_as_pairs)
    ] = setting(
        [], "Notch these (row, column) frequencies, in cycles per pixel, and search for none."
    )

    def check(self) -> None:
        if (0, 0) in self.notch_frequencies:
            raise FringelineError("A notch at (0, 0) would take out the picture itself.")


class Patterns(State):
    patterns: tuple[tuple[float, float], ...] = ()  # the frequencies to notch
    frames_to_search: int = 0


class Notch(OrderedStage[Patterns]):
    """Comes before the stripes, which would take a pattern out of the air and so hide it."""

    name = "notch"
    settings: NotchSettings

    def new_state(self) -> Patterns:
        return Patterns()

    def advance(self, work: Work, state: Patterns) -> None:
        scan, given = work.result["bscan"], self.settings.notch_frequencies
        if work.frame.dtype.kind == "f" and not -LARGEST < scan.min() <= scan.max() < LARGEST:
            missing = work.scratch[_MISSING] = ~(np.abs(scan) < LARGEST)
            level = 0 if missing.all() else np.median(scan[~missing])
            scan = np.where(missing, np.float32(level), scan)
        if self.settings.notch == "auto" and not given and state.frames_to_search <= 0:
            state.patterns = tuple(find_patterns(scan))
            # A blank frame has not shown that there is no pattern.
            state.frames_to_search = SEARCH_EVERY if scan.min() < scan.max() else 1
        state.frames_to_search -= 1
        frequencies = list(given or state.patterns)
        work.result.info["notched"] = tuple(map(list, frequencies))
        work.result.arrays["cleaned"] = notch(scan, frequencies) if frequencies else scan


class StripeSettings(Settings):
    stripes: Literal["auto", "none"] = setting("auto", "Remove fixed-pattern stripes.")


class RecentScans(State):
    stack: BlockHistory | None = None  # tells stripes from tissue


class Stripes(OrderedStage[RecentScans]):
    name = "stripes"
    settings: StripeSettings
    blocked: Float | None = None  # a B-scan with the sample arm blocked

    def new_state(self) -> RecentScans:
        return RecentScans()

    def reconfigure(self, state: RecentScans, change: Change) -> RecentScans:
        return state

    def advance(self, work: Work, state: RecentScans) -> None:
        arrays = work.result.arrays
        if self.settings.stripes == "auto":
            cleaned, state.stack = remove_stripes(arrays["cleaned"], state.stack, self.blocked)
        else:
            cleaned = arrays["cleaned"].copy()
        arrays["cleaned"] = cleaned


class DenoiseScanSettings(NetworkSettings):
    def check(self) -> None:
        if self.denoise == "sincos":
            raise FringelineError("sincos denoises phase; for OCT there are fen2n-fast and fen2n.")


class DenoiseScan(Stage):
    name = "denoise"
    settings: DenoiseScanSettings
    flags = (NON_FINITE,)
    steerable: ClassVar[Mapping[str, tuple[str, ...]]] = {"denoise": _DENOISERS}

    @classmethod
    def model(cls, settings: DenoiseScanSettings) -> tuple[str, str] | None:
        name = settings.denoise or _DENOISERS[0]
        return None if name == "none" else (Fen2n.name, name)

    def __call__(self, work: Work) -> None:
        arrays = work.result.arrays
        cleaned = arrays["cleaned"]
        denoised = Fen2n.apply(self.network, cleaned) if self.network else cleaned.copy()
        if denoised is None:
            work.result.flags.add(NON_FINITE.name)
            denoised = np.full_like(cleaned, np.nan)
        if (missing := work.scratch.get(_MISSING)) is not None:
            cleaned, denoised = (
                np.where(missing, np.float32(np.nan), a) for a in (cleaned, denoised)
            )
        arrays.update(cleaned=cleaned, denoised=denoised)

    def warm_up(self, shape: Shape) -> None:
        if self.network:
            Fen2n.apply(self.network, np.random.default_rng(0).standard_normal(shape, np.float32))
