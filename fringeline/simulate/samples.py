"""Small experiments whose answers are known, as the files that a lab would have saved."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fringeline.simulate import plate
from fringeline.simulate.holograms import CARRIER, hologram
from fringeline.simulate.spectrometer import Spectrometer

_WAVELENGTH_UM = 0.633
_CELL_PG, _CELL_PIXEL_UM, _INCREMENT_UM3_PER_PG = 200, 0.2, 0.18
_ASTIGMATISM, _SPHERICAL = 0.06, 0.08  # RMS waves of the mirror's surface
_COAT_UM, _COAT_INDEX = 200, 1.5


@dataclass(frozen=True)
class Sample:
    """Arrays by their files' names, and a sentence with what they should be found to hold."""

    files: dict[str, np.ndarray]
    truth: str


def _exposed(rng: Generator, electrons: np.ndarray) -> np.ndarray:
    """Return a 12-bit camera's counts, at two electrons each."""
    return (rng.poisson(electrons) // 2).clip(0, 4095).astype(np.uint16)


def cell(rng: Generator) -> Sample:
    """A cell that crawls, behind optics that curve the wave and whose phase drifts and tilts."""
    y, x = np.indices((512, 512), np.float32) - 256
    optics = 9 * (x**2 + 0.8 * y**2) / 256**2
    path_um = _CELL_PG * _INCREMENT_UM3_PER_PG / _CELL_PIXEL_UM**2  # summed over the pixels

    def frame(phase: np.ndarray) -> np.ndarray:
        # The reference beam comes from the side that turns the phase over.
        carrier = -CARRIER[0], -CARRIER[1]
        return _exposed(rng, 1500 * hologram(optics + phase, carrier, 0.7))

    frames = []
    for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False):
        place = x - 10 * np.cos(angle) + 1j * (y - 6 * np.sin(angle))
        rim = 62 + 9 * np.cos(3 * np.angle(place) + angle) + 5 * np.sin(2 * np.angle(place))
        body = np.maximum(1 - np.abs(place / rim) ** 2, 0) ** 2
        body += 0.5 * np.exp(-(np.abs((place - 12j) / 15) ** 4))
        phase = body / body.sum() * path_um * 2 * np.pi / _WAVELENGTH_UM
        frames.append(frame(phase + 0.4 * np.sin(angle) + (x + y * np.cos(angle)) / 900))
    files = {"holograms.tif": np.array(frames), "empty.tif": frame(0 * x)}
    return Sample(files, f"The cell's dry mass is {_CELL_PG} pg.")


def deformation(rng: Generator) -> Sample:
    frames = np.array(plate.deformation((768, 768), 96))
    files = {"holograms.tif": (frames >> 4).astype(np.uint8)}
    return Sample(files, f"The plate's centre moves by {plate.PEAK_NM:g} nm, and back.")


def mirror(rng: Generator) -> Sample:
    """Six steps that are a little uneven, on a mirror that is tilted and out of focus."""
    y, x = (np.indices((400, 400)) - 199.5) / 180
    squared = x**2 + y**2
    surface = _ASTIGMATISM * 6**0.5 * (x**2 - y**2) + 0.8 * x + 0.5 * squared
    surface += _SPHERICAL * 5**0.5 * (6 * squared**2 - 6 * squared + 1)
    beam = 3000 * np.exp(-0.4 * squared) * (squared <= 1)
    steps = np.radians([0, 57, 122, 178, 243, 299])[:, None, None]
    frames = _exposed(rng, 60 + beam * (1 + 0.8 * np.cos(4 * np.pi * surface + steps)))
    truth = (
        f"The surface has {_ASTIGMATISM} waves RMS of astigmatism (z6) and {_SPHERICAL} of"
        f" spherical aberration (z11), which make {np.hypot(_ASTIGMATISM, _SPHERICAL):g} together."
    )
    return Sample({"steps.tif": frames}, truth)


def coating(rng: Generator) -> Sample:
    """A clear coat on a scattering base with a dark ring, through an uncalibrated spectrometer."""
    device, count = Spectrometer(), 192
    depths, across = np.arange(50, 300, 0.5), np.linspace(-1, 1, count)[:, None]
    thick = round(2 * _COAT_UM * _COAT_INDEX / device.bin_um) / 2
    scans = []
    for along in np.linspace(-1, 1, 48):
        below = depths - np.round(2 * (90 + 6 * across + 8 * along)) / 2
        ring = 1 - 0.75 * np.exp(-(((np.hypot(across, along) - 0.55) / 0.12) ** 2))
        sizes = 5 * ring * (below > thick) * np.exp((thick - below).clip(max=0) / 45)
        speckle = rng.standard_normal((*sizes.shape, 2)).view(complex)[..., 0]
        turns = np.exp(2j * np.pi * rng.random((count, 1)))
        faces = 60 * (below == 0) + 50 * (below == thick)
        scans.append(device.spectra(rng, depths, sizes * speckle + faces * turns))
    files = {f"mirror_{n}.npy": device.mirror(rng, 40 + 90 * n, 16) for n in range(3)}
    files |= {"blocked.npy": device.mirror(rng, 0, 64, size=0), "volume.npy": np.array(scans)}
    counts = {name: np.rint(each).astype(np.uint16) for name, each in files.items()}
    return Sample(counts, f"The coat is {thick * device.bin_um / _COAT_INDEX:.1f} um thick.")


SAMPLES: dict[str, Callable[[Generator], Sample]] = {
    "cell": cell,
    "plate": deformation,
    "mirror": mirror,
    "coating": coating,
}
