"""The stage that takes a zero region's level out of the phase, and gives each region's numbers."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fringeline.common.angles import wrap
from fringeline.common.arrays import Shape
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Flag
from fringeline.measure.gaps import mean_over_gaps
from fringeline.measure.regions import Errors, Plane, Summary, fit_plane, summarise
from fringeline.measure.shapes import Cover
from fringeline.modes.denoising import UnwrapSettings
from fringeline.modes.evidence import COMMON, errors_of
from fringeline.modes.places import Atlas, Grid, RegionSettings, misses_frame
from fringeline.modes.shared import PixelSettings
from fringeline.modes.units import UnitSettings
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Setup, Stage, Work

DOUBTFUL = Flag(
    name="region_doubtful", text="A region has pixels that are not trusted, or is off the frame"
)
ZERO_LOST = Flag(name="zero_lost", text="The zero region has too little that is trusted")
_WHOLE = 0.95  # the trusted share under which a region is flagged
_ENOUGH = 0.5  # and that under which a sum over its area is not given
_LEAST_ZERO = 0.1  # and that under which it cannot be the zero
_RIPPLE = 0.3  # the share of the phase steps' noise that follows the fringes, and is no piston
_SPREADS = "mean", "rms", "pv", "uncertainty"


class ZeroSettings(Settings):
    zero: str | None = setting(
        None, "The region whose mean phase is taken out of every frame.", when=["regions"]
    )


class MeasureSettings(RegionSettings, ZeroSettings, UnitSettings, PixelSettings, UnwrapSettings):
    zero_tilt: bool = setting(False, "Take the zero region's tilt out too.", when=["zero"])
    increment_um3_per_pg: float = setting(
        0.18,
        "The refractive increment, which turns optical path into dry mass.",
        gt=0,
        when=["regions"],
    )

    def check(self) -> None:
        super().check()
        self.need_unwrapping("regions", self.regions)
        if self.zero is not None and self.zero not in (self.regions or ()):
            known = ", ".join(self.regions or ["none"])
            raise FringelineError(f"zero={self.zero!r} names no region. The regions are: {known}.")
        if self.zero_tilt and not self.zero:
            raise FringelineError("zero_tilt needs a region as zero.")


class _Region(NamedTuple):
    """A region on one grid."""

    cover: Cover
    pixels: float
    centre: np.ndarray  # (row, column)
    in_zero: float  # the share of it that lies in the zero region
    astray: bool  # most of it is off the frame


class MeasureRegions(Stage):
    name = "measure"
    settings: MeasureSettings
    flags = DOUBTFUL, ZERO_LOST

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._atlas = Atlas(self.settings.mask, self.settings.regions)
        self._nm = self.settings.nm_per_rad
        self._regions, self._keys = lru_cache(4)(self._lay_out), lru_cache(2)(self._name_numbers)

    @classmethod
    def runs(cls, settings: MeasureSettings) -> bool:
        return bool(settings.regions)

    def numbers(self) -> tuple[str, ...]:
        return tuple(key for keys in self._keys(bool(self.settings.pixel_um)) for key in keys)

    def _name_numbers(self, scaled: bool) -> list[list[str]]:
        """Return each region's names, in the order of `_values`."""
        settings, names = self.settings, ["trusted", *(f"{each}_rad" for each in _SPREADS)]
        names += [f"{each}_nm" for each in _SPREADS if settings.wavelength_nm]
        names.append("area_um2" if scaled else "area_px")
        if scaled and settings.wavelength_nm:
            names.append("volume_um3")
            if settings.geometry != "reflection":
                names += "dry_mass_pg", "dry_mass_uncertainty_pg"
        return [[f"{region}.{name}" for name in names] for region in settings.regions]

    def _values(self, found: Summary, area: float, scaled: bool) -> list[float]:
        settings, sigma = self.settings, found.variance**0.5
        values = [found.trusted, found.mean, found.rms, found.peak_to_valley, sigma]
        if nm := self._nm:
            values += [found.mean * nm] + [value * abs(nm) for value in values[2:]]
        values.append(area)
        if scaled and nm:
            summed = area / 1000 if found.trusted >= _ENOUGH else math.nan
            values.append(found.overall * nm * summed)
            if settings.geometry != "reflection":
                pg = nm * (settings.index_step or 1) * summed / settings.increment_um3_per_pg
                values += found.overall * pg, sigma * pg
        return values

    def _lay_out(self, grid: Grid) -> dict[str, _Region]:
        covers, regions = self._atlas.covers(grid), {}
        zero = covers[self.settings.zero].on(grid.shape) if self.settings.zero else None
        for name, cover in covers.items():
            pixels = float(cover.shares.sum(dtype=float))
            shares = cover.shares / (pixels or 1)
            rows, columns = (np.arange(side.start, side.stop) for side in cover.box)
            centre = np.array([shares.sum(1) @ rows, shares.sum(0) @ columns])
            common = 0 if zero is None else float(np.vdot(shares, zero[cover.box]))
            astray = misses_frame(self.settings.regions[name], grid)
            regions[name] = _Region(cover, pixels, centre, common, astray)
        return regions

    def admit(self, work: Work) -> None:
        self._regions(Grid.of(work.result, work.result["wrapped"], work.frame))

    def warm_up(self, shape: Shape) -> None:
        one = np.ones((2, 2), np.float32)
        summarise(one, one, Errors(one, one), Cover.of(one))

    def __call__(self, work: Work) -> None:
        result, errors = work.result, errors_of(work)
        grid = Grid.of(result, result["wrapped"], work.frame)
        regions, size = self._regions(grid), result.info.get("pixel_um")
        zero = self.settings.zero and self._take_out(work, errors, regions[self.settings.zero])
        pixel, phase, trust = (
            math.prod(size or grid.pitch),
            result["unwrapped"],
            result["confidence"],
        )
        common = float(work.scratch.get(COMMON, 0)) * (_RIPPLE if zero else 1)
        for (name, region), keys in zip(regions.items(), self._keys(bool(size)), strict=True):
            found = summarise(phase, trust, errors, region.cover)
            if zero and found.trusted:
                variance = 0 if name == self.settings.zero else _against(found, region, *zero)
                found = found._replace(variance=variance)
            if name != self.settings.zero:
                found = found._replace(variance=found.variance + common)
            if size and self._nm and _ENOUGH <= found.trusted < 1:  # the sums need every pixel
                found = found._replace(overall=mean_over_gaps(phase, region.cover, found.overall))
            if found.trusted < _WHOLE or region.astray:
                result.flags.add(DOUBTFUL.name)
            values = self._values(found, region.pixels * pixel, bool(size))
            result.numbers.update(zip(keys, values, strict=True))

    def _take_out(
        self, work: Work, errors: Errors, zero: _Region
    ) -> tuple[Summary, Plane | None] | None:
        """Level the phase. Return the zero's figures, and its plane if that went."""
        arrays = work.result.arrays
        phase, trust = arrays["unwrapped"], arrays["confidence"]
        if (found := summarise(phase, trust, errors, zero.cover)).trusted < _LEAST_ZERO:
            work.result.flags.add(ZERO_LOST.name)
            arrays["confidence"] = np.zeros_like(trust)
            return None
        plane = fit_plane(phase, trust, zero.cover) if self.settings.zero_tilt else None
        level = plane.on(phase.shape) if plane else np.float32(found.mean)
        arrays.update({name: wrap(arrays[name] - level) for name in ("wrapped", "denoised")})
        arrays["unwrapped"] = phase - level
        work.result.info["zero_rad"] = found.mean
        return found, plane


def _against(found: Summary, region: _Region, zero: Summary, plane: Plane | None) -> float:
    """Return the variance of a region's mean less the zero's. Pixels in both cancel."""
    variance = max(found.variance + zero.variance * (1 - 2 * region.in_zero), 0)
    if plane:
        excess = plane.excess(region.centre, zero.shared_px)
        variance += zero.variance * excess * (1 - region.in_zero)
    return variance
