"""Maps of backscattered power, in dB over the detector's noise: depth x A-scan."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from fringeline.common.arrays import Float, Shape
from fringeline.simulate.fields import log_uniform

AIR_DB = -30.0


def _wander(rng: Generator, length: int, scale_px: float) -> Float:
    """Draw a smooth random line of unit variance."""
    waves = rng.normal(0, 1 / scale_px, (6, 1)) * np.arange(length) + rng.uniform(0, 7, (6, 1))
    return (np.cos(waves).sum(0) / np.sqrt(3)).astype(np.float32)


def _layers(boundaries: list[Float], levels_db: list[Float], rows: int) -> Float:
    """Return a map in which each level holds from its boundary down.

    Boundaries may fall between pixels.
    """
    depth = np.arange(rows, dtype=np.float32)[:, None]
    out = np.full((rows, boundaries[0].size), AIR_DB, np.float32)
    for boundary, level in zip(boundaries, levels_db, strict=True):
        out += np.clip(depth - boundary + 0.5, 0, 1) * (level - out)
    return out


def _add_vessels(rng: Generator, power_db: Float, top: Float, count: int, reach: float) -> None:
    """Add bright or dark ellipses up to `reach` px under the surface, some with a shadow."""
    depth = np.arange(power_db.shape[0], dtype=np.float32)[:, None]
    for _ in range(count):
        column, radius = int(rng.integers(top.size)), log_uniform(rng, 1.5, 12)
        half_width = radius * log_uniform(rng, 0.6, 3)
        span = np.arange(
            max(0, column - int(half_width)), min(top.size, column + int(half_width) + 1)
        )
        chord = np.sqrt(1 - ((span - column) / half_width) ** 2)
        below = depth - top[column] - radius - rng.uniform(0, reach)
        power_db[:, span] += rng.uniform(-14, 10) * np.clip(radius * chord - abs(below), 0, 1)
        if rng.random() < 0.5:
            power_db[:, span] -= rng.uniform(2, 12) * chord * (below > radius * chord)


def _add_beads(rng: Generator, power_db: Float) -> None:
    """Add small bright scatterers, in the air or in the tissue."""
    rows, columns = power_db.shape
    size, gain = log_uniform(rng, 0.8, 5), rng.uniform(8, 28)
    y, x = np.mgrid[-6:7, -6:7]
    for _ in range(1 + int(power_db.size / log_uniform(rng, 400, 5000))):
        row, column = rng.integers(6, rows - 6), rng.integers(6, columns - 6)
        around = power_db[row - 6 : row + 7, column - 6 : column + 7]
        distance = np.hypot(y - rng.uniform(-0.5, 0.5), x - rng.uniform(-0.5, 0.5))
        level = max(float(np.median(around)), 0) + gain + rng.normal(0, 3)
        around[distance < max(size * rng.uniform(0.7, 1.3), 0.75)] = min(level, 50)


def _add_membranes(rng: Generator, power_db: Float, top: Float) -> None:
    """Add thin bright or dark sheets that run beside a surface, alone or in a close stack."""
    depth = np.arange(len(power_db), dtype=np.float32)[:, None] - top
    for _ in range(rng.integers(1, 4)):
        at, width = rng.uniform(depth.min().clip(0), depth.max().clip(1)), log_uniform(rng, 0.8, 3)
        for _ in range(rng.choice([1, 1, 2, 4])):
            height = log_uniform(rng, 2.5, 10) * (1 if rng.random() < 0.7 else -1)
            power_db += (
                np.float32(height) * np.maximum(1 - ((depth - at) / (2 * width)) ** 2, 0) ** 3
            )
            at += width * rng.uniform(3, 7)


def _add_plies(rng: Generator, power_db: Float, top: Float) -> None:
    """Make the sample a stack of equal layers, as tape and laminates are."""
    depth = np.arange(len(power_db), dtype=np.float32)[:, None] - top
    period = log_uniform(rng, 6, 60)
    wave = np.sin(np.float32(2 * np.pi / period) * depth + rng.uniform(0, 7))
    if rng.random() < 0.4:
        wave = np.tanh(np.float32(period / 4) * (wave - rng.uniform(0, 0.8)))
    power_db += np.float32(log_uniform(rng, 1.5, 7)) * wave


def retina(rng: Generator, shape: Shape, flat: bool = False) -> Float:
    """Draw a retina of eleven layers over a fading base, with a fovea and shadowing vessels."""
    rows, columns = shape
    bend = 0.0 if flat else 1.0
    x = np.arange(columns, dtype=np.float32)
    pit = bend * np.exp(-(((x - rng.uniform(0.3, 0.7) * columns) / (0.09 * columns)) ** 2))
    base = rows * (0.58 + bend * 0.04 * _wander(rng, columns, 0.4 * columns))
    # From the pigment epithelium up: thickness in 1/400 of the depth, level, share lost in the pit.
    stack = (7, 21, 0), (5, 9, 0), (4, 19, 0), (7, 4, 0), (2, 10, 0), (24, 1, -0.2)
    inner = (10, 10, 0.9), (13, 3, 0.9), (16, 11, 0.9), (13, 6, 0.9), (8, 18, 0.9)
    boundaries, levels = [base], [np.full(columns, 12, np.float32)]
    for thickness, level, lost in stack + inner:
        size = thickness * rows / 400 * rng.uniform(0.8, 1.2) * (1 - lost * pit)
        boundaries.insert(0, boundaries[0] - size * (1 + bend * 0.1 * _wander(rng, columns, 60)))
        levels.insert(0, level + rng.normal(0, 1) + bend * 0.7 * _wander(rng, columns, 50))
    power_db = _layers(boundaries, levels, rows)
    power_db -= np.maximum(np.arange(rows, dtype=np.float32)[:, None] - base, 0) * (90 / rows)
    if not flat:
        _add_vessels(rng, power_db, boundaries[0], columns // 90, rows / 40)
    return power_db


def _relief(rng: Generator, columns: int) -> Float:
    """Draw the px that a rough or broken surface adds to its depth; for most samples, zero."""
    relief = np.zeros(columns, np.float32)
    if rng.random() < 0.3:
        scale = log_uniform(rng, 1, 10)
        height = min(log_uniform(rng, 1, 12), 4 * scale)
        relief += height * (0.8 * _wander(rng, columns, scale) + _wander(rng, columns, 3 * scale))
    if rng.random() < 0.1:
        for cliff in rng.integers(0, columns, rng.integers(1, 5)):
            run = (np.arange(columns) - cliff) / log_uniform(rng, 1, 12)
            relief += rng.choice([-1, 1]) * log_uniform(rng, 4, 120) * run.clip(-0.5, 0.5)
    return relief


def any_sample(rng: Generator, shape: Shape) -> Float:
    """Draw any sample: layers, a glossy or rough surface, blotches, vessels, beads or air."""
    rows, columns = shape
    x = np.arange(columns, dtype=np.float32) - columns / 2
    top = rng.uniform(-0.5, 0.7) * rows + x * rng.normal(0, log_uniform(rng, 0.004, 0.6))
    scale = log_uniform(rng, 15, 200)
    top += scale * log_uniform(rng, 0.003, 0.25) * _wander(rng, columns, scale)
    if rng.random() < 0.1:  # the eye moves between A-scans
        top += rng.normal(0, rng.uniform(0.1, 0.6), columns)
    relief = _relief(rng, columns)
    top += relief
    fading = relief * (rng.random() < 0.5)  # the layers beneath a rough surface may be smooth
    brightness, contrast = rng.uniform(3, 28), rng.uniform(1.5, 7)
    spacing = log_uniform(rng, 5, 200)
    boundaries, glossy = [top.astype(np.float32)], rng.random() < 0.4
    levels: list[Float] = []
    uneven = 1.5 * (rng.random() < 0.7)
    while len(levels) < 14:
        level = (
            brightness + rng.normal(0, contrast) + rng.random() * uneven * _wander(rng, columns, 40)
        )
        thickness = 1.5 + rng.exponential(spacing)
        if glossy and not levels:
            level, thickness = level + rng.uniform(8, 28), rng.uniform(1.5, 9)
        levels.append(level)
        ripple = 1 + rng.uniform(0, 0.3) * _wander(rng, columns, log_uniform(rng, 15, 120))
        following = boundaries[-1] + thickness * ripple
        if thickness > 9:
            following, fading = np.maximum(following - fading, boundaries[-1]), 0 * fading
        if following.min() > rows or len(levels) == 14:
            break
        boundaries.append(following.astype(np.float32))
    power_db = _layers(boundaries, levels, rows)
    under = np.maximum(np.arange(rows, dtype=np.float32)[:, None] - boundaries[0], 0)
    power_db -= under * np.float32(log_uniform(rng, 0.01, 0.25))
    if rng.random() < 0.35:
        step = int(rng.choice([8, 16, 32]))
        coarse = rng.normal(0, rng.uniform(0.5, 3), (rows // step + 2, columns // (2 * step) + 2))
        blotches = coarse.astype(np.float32).repeat(step, 0).repeat(2 * step, 1)
        power_db += ndimage.uniform_filter(blotches, (step, 2 * step))[:rows, :columns]
    _add_vessels(
        rng,
        power_db,
        boundaries[0],
        rng.poisson(rng.choice([0, 0, 0, 1, 3, 10]) * columns / 160),
        rows / 2,
    )
    if rng.random() < 0.14:
        _add_plies(rng, power_db, boundaries[0] - relief)
    elif rng.random() < 0.45:
        _add_membranes(rng, power_db, boundaries[0] - relief)
    if rng.random() < 0.2:
        _add_beads(rng, power_db)
    return power_db
