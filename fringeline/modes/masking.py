"""The stage that limits a phase to a pupil."""

import numpy as np

from fringeline.modes.places import Atlas, Grid, MaskSettings
from fringeline.pipeline.stage import Setup, Stage, Work


class ApplyMask(Stage):
    """What lies outside is then as a missing pixel is, to every later stage."""

    name = "mask"
    settings: MaskSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._atlas = Atlas(self.settings.mask)

    @classmethod
    def runs(cls, settings: MaskSettings) -> bool:
        return settings.mask is not None

    def _outside(self, work: Work) -> np.ndarray | None:
        return self._atlas.outside(Grid.of(work.result, work.result["wrapped"], work.frame))

    def admit(self, work: Work) -> None:
        self._outside(work)

    def __call__(self, work: Work) -> None:
        outside = self._outside(work)
        assert outside is not None
        for arrays in (work.result.arrays, work.scratch):
            for name in arrays.keys() & {"wrapped", "amplitude"}:
                arrays[name] = np.where(outside, np.float32(np.nan), arrays[name])
