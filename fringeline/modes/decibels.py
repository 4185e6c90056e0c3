"""A frame's cleaned B-scan in decibels, for the stages that measure it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.layout import Flag
from fringeline.measure.noise_floor import find_floor
from fringeline.measure.surface import Speckle
from fringeline.modes.scans import ABSENT, form_of
from fringeline.pipeline.stage import Work
from fringeline.preprocess.oct.air import zero_delay_rows
from fringeline.preprocess.oct.form import ScanForm

NO_SURFACE = Flag(name="surface_not_found", text="A region or the slab has no surface to go by")
_LINE_GRAINS = 4  # of depth, which the line at zero delay fills however few rows are kept


def below_zero_delay(work: Work, form: ScanForm) -> int:
    """Return the first row that is clear of the line at zero delay."""
    rows, cut = len(work.result["cleaned"]), int(work.result.info.get("first_row", 0))
    line = max(zero_delay_rows(rows + cut), round(_LINE_GRAINS * form.grain_px[0]))
    return min(max(line - cut, 0), rows // 4)


class Decibels(NamedTuple):
    """A B-scan in dB over its darkest parts. Padding and the line at zero delay are NaN."""

    scan: Float
    speckle: Speckle
    darkest: Float  # some pixels of those parts
    dark_share: float  # and how much of the scan they fill
    black: float | None  # to which all darker pixels were clipped
    real: bool  # the size of a dB is known, and not only guessed well enough to find edges

    @classmethod
    def of(cls, work: Work, grey_per_db: float | None = None) -> "Decibels":
        """Return a frame's, given how many values a dB spans if the scan is logarithmic."""
        form, cleaned = form_of(work, single=True), work.result["cleaned"]
        if work.result.layout.output("cleaned").unit == "dB":
            grey_per_db = 1
        forms = [form]
        if form.zero is not None and grey_per_db:
            forms = [ScanForm(black=form.black, speckle=0)]
        elif form.zero:  # which is only roughly known, and is 0 for most linear scans
            forms.append(replace(form, zero=0.0))
        blank = work.scratch.get(ABSENT)
        if blank is not None and form.black is not None:
            blank = blank & (cleaned != form.black)  # black may well be air
        top = below_zero_delay(work, form)
        for form in reversed(forms):
            scan = np.array(form.level(cleaned))
            scan[:top] = np.nan
            if blank is not None:
                scan[blank] = np.nan
            # The form's speckle is the sample's, and a clear sample has none. The noise always has.
            floor = find_floor(scan)
            per_db, real = (grey_per_db, True) if grey_per_db else floor.per_db()
            if work.sets.size > 1 and not grey_per_db:  # a mean's noise is no longer of that size
                per_db, real = 0, False
            if real:
                break
        per_db = per_db or form.level_per_db or 1
        zero = float(floor.pixels.mean()) if floor.pixels.size else 0.0
        scan -= np.float32(zero)
        scan *= np.float32(1 / per_db)
        axial, lateral = max(form.grain_px[0], floor.grain), max(form.grain_px[1], 1.0)
        speckle = Speckle(max(form.speckle, floor.spread) / per_db, axial, lateral)
        black = None if form.black_level is None else (form.black_level - zero) / per_db
        return cls(scan, speckle, (floor.pixels - zero) / per_db, floor.share, black, real)
