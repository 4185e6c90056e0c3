"""The stage that gives the numbers of each region of a B-scan."""

import math
from typing import Literal

import numpy as np

from fringeline.common.arrays import Float, Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Flag
from fringeline.measure.attenuation import fit_attenuation
from fringeline.measure.layers import ENOUGH, WHOLE, Layer, as_power, find_layer
from fringeline.measure.shapes import Cover
from fringeline.measure.surface import Speckle, trace_surface
from fringeline.modes.decibels import NO_SURFACE, Decibels
from fringeline.modes.places import Atlas, Grid, RegionsAlone
from fringeline.modes.regions import DOUBTFUL
from fringeline.modes.scans import IndexSettings, ScanScale
from fringeline.pipeline.settings import setting
from fringeline.pipeline.stage import Setup, Stage, Work

NO_LAYER = Flag(name="thickness_unknown", text="A region shows no layer with two boundaries")
NO_DECAY = Flag(
    name="attenuation_unknown",
    text="A region shows no attenuation: it has too little signal, or the size of a dB is unknown",
)
_EMPTY = 1 / 3  # the share of a frame that is dark, or has air, if its darkest parts are noise
_IN_PIXELS = "surface_px", "thickness_px", "attenuation_per_px", "attenuation_uncertainty_per_px"
_PHYSICAL = "surface_um", "thickness_um", "attenuation_per_mm", "attenuation_uncertainty_per_mm"
_LEVEL, _NORMAL = "mean_level", "normal_thickness_um"


class ScanNumberSettings(RegionsAlone, IndexSettings, ScanScale):
    layer_end: Literal["next", "last"] = setting(
        "next",
        "The boundary in a region at which its layer ends, after the first.",
        when=["regions"],
    )
    grey_per_db: float | None = setting(
        None,
        "How much a logarithmic B-scan's values rise for 1 dB. By default speckle tells.",
        gt=0,
    )

    def check(self) -> None:
        if not self.regions and (given := self.chosen().keys() & {"layer_end", "grey_per_db"}):
            raise FringelineError(f"{min(given)} needs regions.")


def _power(db: Float, black_db: float | None) -> Float:
    """A clipped pixel may have anything from no light to black."""
    if black_db is None:
        return as_power(db)
    return as_power(np.where(db <= black_db + 0.01, np.float32(black_db - 3), db))


def _floor(given: Decibels) -> float:
    """Return the noise's power, or NaN without real dB or if the darkest parts may hold signal."""
    if not (given.real and given.darkest.size):
        return math.nan
    empty = given.dark_share > _EMPTY or np.isfinite(trace_surface(*given[:2])).mean() > _EMPTY
    return float(_power(given.darkest, given.black).mean()) if empty else math.nan


class MeasureScan(Stage):
    name = "measure"
    settings: ScanNumberSettings
    flags = DOUBTFUL, NO_SURFACE, NO_LAYER, NO_DECAY

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._atlas = Atlas(None, self.settings.regions)

    @classmethod
    def runs(cls, settings: ScanNumberSettings) -> bool:
        return bool(settings.regions)

    def numbers(self) -> tuple[str, ...]:
        """Without the setting, only the frames will tell whether they have a scale."""
        names = _LEVEL, *_PHYSICAL, _NORMAL, *(() if self.settings.depth_um else _IN_PIXELS)
        return tuple(f"{region}.{name}" for region in self.settings.regions for name in names)

    def warm_up(self, shape: Shape) -> None:
        find_layer(one := np.ones((2, 2), np.float32), one, Speckle(1.0, 1.0, 1.0))

    def __call__(self, work: Work) -> None:
        result, cleaned = work.result, work.result["cleaned"]
        scan = Decibels.of(work, self.settings.grey_per_db)
        floor = _floor(scan)
        for region, cover in self._atlas.covers(Grid.of(result, cleaned, cleaned)).items():
            for name, value in self._measure(work, cover, *self._find(scan, floor, cover)).items():
                result.numbers[f"{region}.{name}"] = value

    def _measure(
        self, work: Work, cover: Cover, layer: Layer, decay: tuple[float, float]
    ) -> dict[str, float]:
        info, flags, index = work.result.info, work.result.flags, self.settings.refractive_index

        def mean(values: np.ndarray, weights: np.ndarray, lost: Flag) -> float:
            known = np.where(np.isfinite(values), weights, 0)
            share = known.sum(dtype=float) / (weights.sum(dtype=float) or 1)
            if share < WHOLE:
                flags.add(DOUBTFUL.name if share > ENOUGH else lost.name)
            if share <= ENOUGH:
                return math.nan
            return float(
                (np.where(known, values, 0) * known).sum(dtype=float) / known.sum(dtype=float)
            )

        level = mean(work.result["cleaned"][cover.box], cover.shares, DOUBTFUL)
        if layer.doubtful:
            flags.add(DOUBTFUL.name)
        if math.isnan(decay[0]):
            flags.add(NO_DECAY.name)
        widths, thickness = cover.shares.max(0, initial=0), (layer.bottom - layer.top) / index
        surface = mean(layer.top, widths, NO_SURFACE) + cover.top + info.get("first_row", 0)
        row_um = info.get("depth_um")
        length, rate = (row_um, 1000 / row_um) if row_um else (1, 1)
        values = surface * length, mean(thickness, widths, NO_LAYER) * length
        names, rates = _PHYSICAL if row_um else _IN_PIXELS, (each * index * rate for each in decay)
        numbers = {_LEVEL: level, **dict(zip(names, (*values, *rates), strict=True))}
        if row_um and (size := info.get("pixel_um")):
            inside = np.sin(np.arctan(layer.slope * row_um / size[1])) / index  # Snell's law
            numbers[_NORMAL] = mean(thickness * np.sqrt(1 - inside**2), widths, NO_LAYER) * row_um
        return numbers

    def _find(
        self, scan: Decibels, floor: float, cover: Cover
    ) -> tuple[Layer, tuple[float, float]]:
        """Return a region's layer, and the attenuation in each of its rows with one sigma."""
        if not cover.shares.size:
            return Layer(none := np.zeros(0), none, none), (math.nan, math.nan)
        db = np.where(cover.shares < 0.5, np.float32(np.nan), scan.scan[cover.box])
        power, black = _power(db, scan.black), 0 if scan.black is None else 10 ** (scan.black / 10)
        layer = find_layer(db, power, scan.speckle, self.settings.layer_end == "last")
        return layer, fit_attenuation(power, layer, floor, scan.speckle, black)
