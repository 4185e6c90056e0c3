"""Unwrapped phase surfaces in radians. Each takes a random generator and a shape."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from fringeline.common.arrays import Float, Shape
from fringeline.simulate.fields import (
    frequency_radius,
    grid,
    log_uniform,
    shaped_field,
    smooth_field,
)

Surface = Callable[[Generator, Shape], Float]


def _ramp_and_gaussians(rng: Generator, shape: Shape, height: float, signed: bool) -> Float:
    """Draw Eq. 16 of the WPD-Net paper on its 256 px square, rescaled to [-5 pi, 5 pi]."""
    y, x = (np.linspace(-128, 127, n) for n in shape)
    count = rng.integers(1, 21)
    centres = rng.uniform(2, 127, (2, count))
    if signed:
        centres *= rng.choice([-1, 1], centres.shape)
    variances = rng.uniform(100, 1000, (2, count))
    down = np.exp(-((y[:, None] - centres[0]) ** 2) / (2 * variances[0]))
    across = np.exp(-((x[:, None] - centres[1]) ** 2) / (2 * variances[1]))
    surface = (down * rng.uniform(0, height, count)) @ across.T
    surface += rng.uniform(0, 0.5) * y[:, None] + rng.uniform(0, 0.5) * x
    return np.asarray((surface - surface.min()) / np.ptp(surface) * 10 * np.pi - 5 * np.pi, "f4")


def planar(rng: Generator, shape: Shape = (256, 256)) -> Float:
    """Draw the paper's surface as printed, which is nearly a plane."""
    return _ramp_and_gaussians(rng, shape, height=1, signed=False)


def curved(rng: Generator, shape: Shape = (256, 256)) -> Float:
    """Draw the paper's surface with bumps up to 100 times as high, anywhere in the frame."""
    return _ramp_and_gaussians(rng, shape, height=100, signed=True)


def _along(rng: Generator, shape: Shape) -> Float:
    """Return each pixel's signed distance from a random straight line through the frame."""
    y, x = grid(shape)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.8 else rng.integers(4) * np.pi / 2
    shift = rng.uniform(-0.45, 0.45) * min(shape)
    return np.asarray(y * np.sin(angle) + x * np.cos(angle) - shift, np.float32)


def _from_point(rng: Generator, shape: Shape) -> tuple[Float, Float]:
    y, x = grid(shape)
    return y - rng.uniform(-0.5, 0.5) * shape[0], x - rng.uniform(-0.5, 0.5) * shape[1]


def specks(rng: Generator, shape: Shape, count: int, height: float, width_px: float) -> Float:
    """Draw particles near the limit of resolution: mostly of one sign, each with its own size."""
    y, x = grid(shape)
    widths = np.maximum(width_px * rng.uniform(0.75, 1.3, (count, 1)), 0.5)
    down, across = (
        np.exp(-0.5 * ((axis - rng.uniform(axis[0], axis[-1], (count, 1))) / widths) ** 2)
        for axis in (y.ravel(), x.ravel())
    )
    heights = height * rng.uniform(0.4, 1, count) * np.where(rng.random(count) < 0.85, 1, -1)
    return np.asarray((down.T * heights) @ across, np.float32)


def rings(rng: Generator, shape: Shape, curvature: float, slope: float) -> Float:
    """Draw rings that tighten by `curvature` rad/px each px to `slope` rad/px, and open again."""
    radius = np.hypot(*_from_point(rng, shape))
    swing = np.cos(radius * 1.3 * curvature / slope) * slope**2 / (1.3 * curvature)
    return np.asarray(rng.choice([-1, 1]) * swing, np.float32)


def chirp(rng: Generator, shape: Shape = (256, 256), slope: float = 1.5) -> Float:
    """Draw straight or ring fringes that tighten to `slope` rad/px."""
    distance = _along(rng, shape) if rng.random() < 0.5 else np.hypot(*_from_point(rng, shape))
    return np.asarray(slope * distance**2 / (2 * np.abs(distance).max()), np.float32)


def caps(
    rng: Generator,
    shape: Shape = (256, 256),
    height: float = 2.0,
    radii_px: tuple[float, float] = (5, 18),
    cover: float = 0.25,
    power: float = 0.5,
    dimple: float = 0.0,
) -> Float:
    """Draw cell-like caps over about `cover` of the frame. A dimple makes them red blood cells."""
    surface = np.zeros(shape, np.float32)
    for _ in range(max(1, round(cover * surface.size / (np.pi * np.mean(radii_px) ** 2)))):
        radius = rng.uniform(*radii_px)
        y, x = rng.uniform(0, shape[0]), rng.uniform(0, shape[1])
        rows = np.arange(max(0, int(y - radius)), min(shape[0], int(y + radius) + 2))
        columns = np.arange(max(0, int(x - radius)), min(shape[1], int(x + radius) + 2))
        inside = np.maximum(1 - ((rows[:, None] - y) ** 2 + (columns - x) ** 2) / radius**2, 0)
        patch = surface[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        np.maximum(patch, height * inside**power * (1 - dimple * inside**3), out=patch)
    return surface


def steps(
    rng: Generator, shape: Shape = (256, 256), height: float = 1.2, blur_px: float = 0.7
) -> Float:
    """Draw straight steps and raised rectangles."""
    surface = np.zeros(shape, np.float32)
    for _ in range(rng.integers(2, 9)):
        if rng.random() < 0.5:
            surface += rng.choice([-1, 1]) * (_along(rng, shape) > 0)
        else:
            y, x = _from_point(rng, shape)
            surface += (np.abs(y) < rng.uniform(3, 40)) & (np.abs(x) < rng.uniform(3, 40))
    return np.asarray(ndimage.gaussian_filter(height * surface, blur_px))


def bars(rng: Generator, shape: Shape, height: float, blur_px: float) -> Float:
    """Draw a resolution target: spokes that meet at a point, or a patch of parallel lines."""
    y, x = _from_point(rng, shape)
    if rng.random() < 0.6:
        wave = np.sin(np.arctan2(y, x) * int(rng.integers(8, 60)))
    else:
        wave = np.sin(_along(rng, shape) * (2 * np.pi / log_uniform(rng, 3, 40)))
    pattern = np.clip(4 * wave + 0.5, 0, 1) * (np.hypot(y, x) < rng.uniform(30, 200))
    return np.asarray(ndimage.gaussian_filter(height * pattern, blur_px), np.float32)


def texture(rng: Generator, shape: Shape, rms: float, scale_px: float) -> Float:
    """Draw roughness with a power-law spectrum below `scale_px`, as of tissue or dusty optics."""
    waves = 2 * np.pi * frequency_radius(shape) * scale_px
    gain = (1 + waves**2) ** -rng.uniform(0.9, 2.5)
    if rng.random() < 0.25:  # a lens has cut it off
        gain *= np.exp(-np.minimum(0.5 * (waves / scale_px * rng.uniform(0.5, 2)) ** 2, 30))
    return np.asarray(rms * shaped_field(rng, gain).real, np.float32)


def tight_fringes(rng: Generator, shape: Shape, slope: float, scale_px: float) -> Float:
    """Draw hills so steep and close that the fringes change direction every few pixels."""
    hills = smooth_field(rng, shape, scale_px)
    return hills * np.float32(slope / np.percentile(np.hypot(*np.gradient(hills)), 97))


def fibres(rng: Generator, shape: Shape, height: float, width_px: float) -> Float:
    """Draw thin winding ridges, like membranes and threads."""
    field = smooth_field(rng, shape, rng.uniform(3, 20))
    distance = field / (np.hypot(*np.gradient(field)) + np.float32(1e-4))
    along = 1 + np.float32(0.4) * smooth_field(rng, shape, log_uniform(rng, 1, 8))
    return height * along * np.exp(-np.minimum((distance / width_px) ** 2, 60))


DETAIL: dict[str, Surface] = {"chirps": chirp, "caps": caps, "steps": steps}
