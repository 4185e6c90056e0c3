"""Random OCT devices and samples, with their truth. It shares no code with the training simulator.

The field is made in the spectral domain: scatterers pass a source's window along depth and a
beam's along the scan, and the detector's noise passes only the first. Several looks may be averaged
in power or in dB, and the result is shown on any scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

KINDS = "retina", "skin", "cornea", "laminate", "beads", "films", "cells"
EMPTY_DB = -40


@dataclass(frozen=True)
class Display:
    exponent: float  # of the power; 0 shows dB
    gain: float
    offset: float
    black_db: float
    rounded: bool

    def __call__(self, power):
        power = np.maximum(power, 10 ** (self.black_db / 10))
        shown = power**self.exponent if self.exponent else 10 * np.log10(power)
        return self.offset + self.gain * shown

    def in_db(self, values):
        shown = (values - self.offset) / self.gain
        return 10 * np.log10(np.maximum(shown, 1e-6)) / self.exponent if self.exponent else shown


@dataclass(frozen=True)
class Scan:
    noisy: np.ndarray
    truth: np.ndarray  # the mean of endless frames, on the same scale
    power_db: np.ndarray  # over the detector's noise, as the device resolves it
    display: Display
    grain_px: tuple[float, float]
    looks: int
    description: str


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blotches(rng, shape, size):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), size, mode="wrap")
    return field / field.std()


def sample(rng, kind, shape):
    """Return the scattered power over the detector's noise, in dB, and a few words on it."""
    rows, columns = shape
    y, x = np.mgrid[:rows, :columns].astype(float)
    u = x / columns - 0.5
    tilt = rng.choice([0, rng.uniform(-0.1, 0.1), rng.uniform(-0.5, 0.5)], p=[0.2, 0.4, 0.4])
    bow = rng.uniform(-0.5, 0.5) * rows * (rng.random() < 0.6)
    depth = y - rng.uniform(0.2, 0.4) * rows - tilt * u * columns - bow * u**2
    peak = rng.uniform(12, 35)

    def sheet(at, width):
        return np.exp(-(((depth - at) / width) ** 2))

    if kind == "retina":
        size = rng.uniform(0.35, 0.5) * rows
        knots = np.array([0, 0.07, 0.2, 0.33, 0.43, 0.52, 0.74, 0.79, 0.84, 0.88, 0.96]) * size
        levels = peak - np.array([99, 2, 12, 8, 15, 9, 17, 1, 9, 0, 6, 9]) * peak / 24
        pit = 1 - 0.5 * np.exp(-((u / 0.1) ** 2)) * (rng.random() < 0.5)
        inner = np.where(depth < knots[6], knots[6] - (knots[6] - depth) / pit, depth)
        db = levels[np.searchsorted(knots, inner)] + rng.uniform(4, 8) * sheet(0.68 * size, 1.2)
        db += np.where(depth > size, 2 * blotches(rng, shape, (4, 8)) - (depth - size) / 6, 0)
        for column in rng.integers(0, columns, 4):
            db -= 6 * (abs(x - column) < rng.uniform(2, 7)) * (inner > 0.15 * size)
    elif kind == "skin":
        depth += rng.uniform(0, 5) * np.sin(x / between(rng, 3, 25))
        db = peak - depth * rng.uniform(0.08, 0.3) + 8 * sheet(2, 2.5)
        db += np.where(depth > 30, 2.5 * blotches(rng, shape, (3, 12)), -4)
        db[depth < 0] = EMPTY_DB
    elif kind == "cornea":
        thickness = rng.uniform(0.1, 0.3) * rows
        db = np.where((depth > 0) & (depth < thickness), peak / 2, EMPTY_DB)
        db = np.maximum(db, EMPTY_DB + (peak + 8 - EMPTY_DB) * sheet(0, 5))
        db += 5 * sheet(0.12 * thickness, 1.3) + 7 * sheet(thickness - 2, 1.5)
    elif kind == "laminate":
        db = peak + rng.uniform(2, 5) * np.cos(2 * np.pi * depth / between(rng, 9, 50))
        if rng.random() < 0.5:
            db = np.where(depth > 0, db - depth / 15, EMPTY_DB)
    elif kind == "films":
        db = np.full(shape, float(EMPTY_DB))
        for at in rng.uniform(-0.1, 0.5, rng.integers(1, 5)) * rows:
            db[abs(depth - at) < between(rng, 1, 12)] = rng.uniform(6, peak)
    else:
        medium = rng.choice([EMPTY_DB, rng.uniform(3, 12)])
        db, pitch = np.where(depth > 0, float(medium), EMPTY_DB), int(rng.integers(20, 50))
        if kind == "beads" and rng.random() < 0.5:
            centres = (y % pitch == 9) & (x % pitch == 9)
        else:
            centres = rng.random(shape) < pitch**-2
        radius = rng.uniform(1, 3) if kind == "beads" else rng.uniform(3, 8)
        height = rng.uniform(15, 28) if kind == "beads" else rng.uniform(6, 15)
        db[ndimage.distance_transform_edt(~centres) <= radius] = max(medium, 0) + height
    return np.maximum(db, EMPTY_DB), f"{kind} at a tilt of {tilt:.2f}"


def _window(length, grain, hann):
    """Return a transfer function of unit mean power, whose speckle has about this grain."""
    f = fft.fftfreq(length) * max(grain**2 - 1, 1e-6) ** 0.5
    window = np.cos(np.pi * np.minimum(abs(f) / 1.62, 0.5)) ** 2 if hann else np.exp(-4.6 * f**2)
    return (window / np.sqrt(np.mean(window**2))).astype("f4")


def glint(db, *distances):
    """Return the field of a mirror or a bead, from distances to it in widths at half height."""
    return 10 ** (db / 20) * 0.25 ** sum(np.square(distance) for distance in distances)


def image(rng, db, grain, looks=1, display=None, in_db=False, coherent=0):
    """Return (noisy, truth, resolved power in dB) of a sample, seen with this grain.

    `coherent` is a field without speckle, as the device resolves it. The truth is without it.
    """
    display, margin = display or Display(0, 1, 0, -99, False), 16
    power = np.pad(10 ** (db / 10), margin, "edge").astype("f4")
    axial = _window(len(power), grain[0], True)[:, None]
    lateral = _window(power.shape[1], grain[1], False)

    def white():
        return rng.standard_normal((*power.shape, 2), "f4").view("c8")[..., 0] * np.float32(
            0.5**0.5
        )

    def look():
        spectrum = fft.fft2(white() * np.sqrt(power)) * lateral + white() * power.size**0.5
        field = fft.ifft2(spectrum * axial)[margin:-margin, margin:-margin]
        return abs(field + coherent) ** 2 + 1e-12

    spread = fft.fft2(abs(fft.ifft2(axial * lateral)) ** 2)
    mean = 1 + np.maximum(fft.ifft2(fft.fft2(power.astype(float)) * spread).real, 0)
    mean = mean[margin:-margin, margin:-margin]
    shares, table = (np.arange(400) + 0.5) / 400, np.geomspace(1, mean.max() * 1.01, 200)
    if in_db:  # each look is shown first
        noisy, law = np.mean([display(look()) for _ in range(looks)], 0), -np.log(shares)
    else:
        noisy = display(np.mean([look() for _ in range(looks)], 0))
        law = special.gammaincinv(looks, shares) / looks
    truth = np.interp(np.log(mean), np.log(table), display(table[:, None] * law).mean(1))
    return noisy.round() if display.rounded else noisy, truth, 10 * np.log10(mean)


def set_up(seed):
    rng, kind = np.random.default_rng([15, seed]), KINDS[seed % len(KINDS)]
    grain = tuple(float(1 + rng.choice([1.5, 9], p=[0.6, 0.4]) * rng.random() ** 1.5) for _ in "yx")
    shape = int(rng.integers(256, 480)), int(rng.integers(256, 700))
    looks = int(rng.choice([1, 2, 4, 10, 30], p=[0.68, 0.08, 0.08, 0.08, 0.08]))
    exponent = float(rng.choice([0, 0.25, 0.5, 1], p=[0.58, 0.14, 0.14, 0.14]))
    black = rng.uniform(-8, 2) if rng.random() < 0.35 else -99
    db, words = sample(rng, kind, shape)
    rounded = exponent < 0.5 and rng.random() < 0.6
    gain = (rng.uniform(3, 7) if not exponent else 20) if rounded else between(rng, 1e-3, 1e3)
    offset = 0 if exponent else gain * rng.uniform(-50, 50)
    display = Display(exponent, gain, offset, black, rounded)
    noisy, truth, power = image(rng, db, grain, looks, display, in_db=rng.random() < 0.5)
    scale = {0: "dB", 0.25: "gamma", 0.5: "amplitude", 1: "intensity"}[exponent]
    words += f", {shape[0]}x{shape[1]}, {scale}, grain {grain[0]:.1f}x{grain[1]:.1f}, {looks} looks"
    words += f", black at {black:.0f} dB" * (black > -99)
    return Scan(noisy.astype("f4"), truth, power, display, grain, looks, words)
