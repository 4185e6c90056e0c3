"""Calibrate an OCT instrument."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter, validators

from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions
from fringeline.cli import options
from fringeline.common.arrays import Float
from fringeline.common.atomic import check_writable, saving
from fringeline.common.errors import FrameError, FringelineError
from fringeline.modes.scans import real
from fringeline.preprocess.oct.calibration import Calibration
from fringeline.preprocess.oct.mirror_fit import Sides
from fringeline.preprocess.oct.reconstruct import MOST_BIT_SHIFT, shifted, some_spectra
from fringeline.preprocess.oct.spectra_checks import check_spectra, clipped_share, is_saturated

log = logging.getLogger(__name__)
_READ = 256  # spectra of a file, or up to twice as many; at least one of each frame is read
BitShift = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=MOST_BIT_SHIFT))]


def calibrate(
    *mirrors: Path,
    output: options.Output,
    background: Path | None = None,
    calibration: Path | None = None,
    wavelengths_nm: tuple[float, float] | None = None,
    sides: Sides = "auto",
    bit_shift: BitShift = 0,
    overwrite: options.Overwrite = False,
    reading: options.FileOptions = None,
) -> None:
    """Make an OCT calibration from a mirror's spectra, or find the dispersion from a sample's.

    Parameters
    ----------
    mirrors
        Raw spectra of a mirror on each side of zero delay, or at three or more depths.
    output
        The .json file to write. A picture of before and after goes beside it, as a .png.
    background
        Spectra with the sample arm blocked. Their mean is kept in the calibration.
    calibration
        What is known already, such as the wavelengths or a vendor's chirp table.
    wavelengths_nm
        FIRST LAST, the wavelengths of the first and the last pixel. They give the depth scale.
    sides
        Whether two mirrors lie on the same side of zero delay. Three depths show that themselves.
    bit_shift
        Drop this many low bits of each sample, as the pipeline will.
    """
    from fringeline.run import calibrate as making
    from fringeline.run.calibration_report import describe, draw

    if not mirrors:
        raise FringelineError("Name at least one file with a mirror's spectra, or a sample's.")
    if output.suffix.lower() != ".json":
        raise FringelineError(f"A calibration is a .json file, not {output.name}.")
    if wavelengths_nm and not min(wavelengths_nm) > 0:
        raise FringelineError("--wavelengths-nm takes two wavelengths over 0.")
    picture = output.with_suffix(".png")
    for path in (output, picture):
        check_writable(path, overwrite)
    if picture.resolve() in [path.resolve() for path in (*mirrors, background) if path]:
        raise FringelineError(f"{picture} is an input. Choose another name for the calibration.")
    start = Calibration.read(calibration) if calibration else Calibration()
    files = {str(path): _read(path, reading, bit_shift) for path in mirrors if path != background}
    if not files:
        raise FringelineError(f"{background} is the background; name a mirror's spectra too.")
    if background:
        blocked = _read(background, reading, bit_shift)
        samples = next(iter(files.values())).shape[1]
        if blocked.shape[1] != samples:
            raise FringelineError(
                f"The spectra have {samples} samples, but the background has {blocked.shape[1]}."
            )
        start = start.having(dark_ref=blocked.mean(0, float))
    outcome = making.calibrate(files, start, sides)
    if wavelengths_nm:
        outcome = replace(outcome, calibration=making.with_wavelengths(outcome, *wavelengths_nm))
    with saving(output, overwrite) as draft:
        draft.write_bytes(outcome.calibration.as_json())
        draw(outcome, draft.with_suffix(".png"))
    print(describe(outcome))
    print(f"Wrote {output} and {picture}.")


def _read(path: Path, reading: ReadOptions | None, bit_shift: int) -> Float:
    """Return finite spectra from all over a file."""
    stack, parts, saturated = open_stack(path, reading), [], False
    for frame in stack:
        counts = shifted(frame, bit_shift)
        try:
            check_spectra(spectra := real(counts))
        except FrameError as error:
            raise FringelineError(f"{path}: {error}") from error
        saturated |= is_saturated(counts, clipped_share(counts, None))
        parts.append(some_spectra(spectra, max(1, _READ // len(stack))))
    if len({part.shape[1] for part in parts}) > 1:
        raise FringelineError(f"The spectra of {path} differ in their number of samples.")
    if not sum(map(len, parts)):
        raise FringelineError(f"{path} has no spectrum without NaN or infinity.")
    if saturated:
        log.warning("%s is saturated, which spoils the roll-off. Dim the sample arm.", path)
    return np.concatenate(parts)
