"""The dense arithmetic of demodulation, described for whichever device does it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Complex, Float
from fringeline.preprocess.holography.grid import Axis
from fringeline.preprocess.holography.noise import NoiseProbe

Leak = tuple[Complex, Complex]  # (2, rows.band) and (2, columns.band)


@dataclass(frozen=True, eq=False)
class BandPlan:
    """How a hologram, a level and a leak become a `Band`.

    1. The `used` pixels, less the level, are padded with zeros and transformed, unnormalised. The
       rows' `bins` are kept, at full length, and the `probe` samples them.
    2. The columns' `bins` are kept, times the aperture. Their power is summed.
    3. The aperture times `leak[0].T @ leak[1]` is subtracted.
    4. The inverse transform, unnormalised, is cut to `kept` and multiplied by both ramps.
    """

    rows: Axis
    columns: Axis
    aperture: Float  # (rows.band, columns.band)
    rim: Float  # 1 in its outer part, and else 0
    ramps: tuple[Complex, Complex]  # for each row of the field, and for each column
    probe: NoiseProbe


class Band(NamedTuple):
    field: Complex  # (rows.kept, columns.kept)
    down: Float  # (rows.band, 2): each row's power, and the part of it in the rim
    across: Float  # (columns.band,): each column's power
    empty: Float  # the power that the probe sees at its `bins`


Transform = Callable[[BandPlan, np.ndarray, float, Leak | None], Band]
