"""What a radian of phase is in nanometres, and the stage that gives the map in them."""

import math
from typing import Literal

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Output
from fringeline.pipeline.settings import Settings, setting
from fringeline.pipeline.stage import Stage, Work

HEIGHT, PATH = Output(name="height_nm", unit="nm"), Output(name="path_nm", unit="nm")


class WavelengthSettings(Settings):
    wavelength_nm: float | None = setting(None, "The light's wavelength.", gt=0)


class UnitSettings(WavelengthSettings):
    geometry: Literal["transmission", "reflection"] | None = setting(
        None, "How the light meets the sample. With it, results have a map in nm."
    )
    index_step: float | None = setting(
        None,
        "In transmission: the sample's refractive index less that around it.",
        ge=-4,
        le=4,
        when=["geometry", None, "transmission"],
    )
    incidence_deg: float = setting(
        0.0,
        "In reflection: half the angle between the lighting and the view.",
        ge=0,
        lt=90,
        when=["geometry", "reflection"],
    )

    def check(self) -> None:
        if self.index_step == 0:
            raise FringelineError("A sample with an index_step of 0 has no phase.")
        if self.index_step and self.geometry == "reflection":
            raise FringelineError("index_step is for transmission, not for geometry='reflection'.")
        if self.incidence_deg and self.geometry != "reflection":
            raise FringelineError("incidence_deg needs geometry='reflection'.")

    @property
    def waves_per_rad(self) -> float:
        """Of the surface's height in reflection, and else of the optical path."""
        passes = 2 * math.cos(math.radians(self.incidence_deg))
        return 1 / (2 * math.pi) / (passes if self.geometry == "reflection" else 1)

    @property
    def nm_per_rad(self) -> float | None:
        """Of the height if that can be told, and else of the optical path."""
        if self.wavelength_nm is None:
            return None
        return self.wavelength_nm * self.waves_per_rad / (self.index_step or 1)

    @property
    def in_nm(self) -> Output:
        return HEIGHT if self.index_step or self.geometry == "reflection" else PATH


class MapSettings(UnitSettings):
    def check(self) -> None:
        super().check()
        if (self.geometry or self.index_step) and not self.wavelength_nm:
            raise FringelineError("geometry and index_step need wavelength_nm.")


class InNanometres(Stage):
    name = "measure"
    settings: MapSettings
    outputs = HEIGHT, PATH

    @classmethod
    def runs(cls, settings: MapSettings) -> bool:
        return bool(settings.geometry or settings.index_step)

    def given(self) -> tuple[Output, ...]:
        return (self.settings.in_nm,)

    def __call__(self, work: Work) -> None:
        result, scale = work.result, self.settings.nm_per_rad
        if "unwrapped" in result:
            result.arrays[self.settings.in_nm.name] = result["unwrapped"] * np.float32(scale)
        result.info["nm_per_rad"] = scale
