"""Loops of frames of each kind: what the demo, the warm-up and the benchmarks run on."""

import numpy as np
from numpy.random import Generator

from fringeline.common.arrays import Float, Shape
from fringeline.simulate import noise, tissue
from fringeline.simulate.bscans import Device, bscan, spectra
from fringeline.simulate.holograms import drifting_cells, hologram


def holograms(shape: Shape | None, count: int) -> list[np.ndarray]:
    rng, phases = np.random.default_rng(0), drifting_cells(shape or (1024, 1024), count)
    # A weak object wave on a noisy 12-bit camera leaves about 0.3 rad of phase noise.
    lights = (hologram(phase, amplitude=0.2, rng=rng, noise=0.33) for phase in phases)
    return [(1200 * light + 300).clip(0, 4095).astype(np.uint16) for light in lights]


def stepped(shape: Shape | None, count: int) -> list[np.ndarray]:
    """Return sets of four phase steps, of about a quarter turn each, on a slowly tilting mirror."""
    rng, shape = np.random.default_rng(0), shape or (512, 512)
    y, x = ((np.arange(n) - (n - 1) / 2) / (0.45 * min(shape)) for n in shape)
    y = y[:, None]
    squared = x**2 + y**2
    figure = 14 * squared + 5 * squared**2 + 1.5 * (x**2 - y**2) + 2 * y * squared
    beam = 1600 * np.exp(-0.4 * squared) * (squared <= 1)
    steps, sets, frames = np.radians([0, 84, 187, 266]), -(-count // 4), []
    for index in range(count):
        sway = 2 * np.pi * (index // 4) / sets
        phase = figure + 1.5 * (np.cos(sway) * x + np.sin(sway) * y) + steps[index % 4]
        light = beam * (1 + 0.8 * np.cos(phase)) + 100
        light += np.sqrt(light) * rng.standard_normal(shape)  # shot noise, at an electron a count
        frames.append(light.clip(0, 4095).astype(np.uint16))
    return frames


def noisy_phase(shape: Shape | None, count: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [noise.gaussian(rng, phase, 0.6) for phase in drifting_cells(shape or (256, 256), count)]


def raw_spectra(shape: Shape | None, count: int) -> list[np.ndarray]:
    rng, (lines, samples) = np.random.default_rng(0), shape or (512, 1024)
    return [
        spectra(rng, power_db) for power_db in _swaying_retina(rng, (samples // 2, lines), count)
    ]


def bscans(shape: Shape | None, count: int) -> list[np.ndarray]:
    rng, shape = np.random.default_rng(0), shape or (512, 512)
    lines = np.full(shape, tissue.AIR_DB, np.float32)
    lines[rng.integers(0, shape[0] // 4 + 1, 7)] = rng.uniform(2, 9, (7, 1))
    device = Device((0.55, 0.45), floor=45, grey_per_db=6)
    samples = _swaying_retina(rng, shape, count)
    return [bscan(rng, power_db, device, lines)[0].astype(np.uint8) for power_db in samples]


def _swaying_retina(rng: Generator, shape: Shape, count: int) -> list[Float]:
    reach = shape[0] // 40
    power_db = tissue.retina(rng, (shape[0] + 2 * reach, shape[1]))
    tops = np.rint(reach * (1 + np.sin(np.linspace(0, 2 * np.pi, count, endpoint=False))))
    return [power_db[top : top + shape[0]] for top in tops.astype(int)]
