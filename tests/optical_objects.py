"""Random things to put on the optical bench, each as a phase and a transmission.

Lengths are in camera pixels. `band` is the highest frequency that the optics resolve, in cycles
per pixel; each object is sized to it, as a lab would choose its magnification.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

TURN = 2 * np.pi


@dataclass
class Thing:
    name: str
    phase: np.ndarray  # geometric and unwrapped, in radians
    passes: np.ndarray | None = None  # the share of the amplitude; None where all passes
    is_stop: bool = False  # `passes` is an outline, which is there in the reference too


class Canvas:
    """The frame and a margin round it. `y` and `x` count from the frame's middle."""

    def __init__(self, frame, margin):
        self.frame = frame
        self.shape = tuple(fft.next_fast_len(n + 2 * margin) for n in frame)
        self.seen = tuple(slice(margin, margin + n) for n in frame)
        self.y, self.x = np.ix_(
            *(
                np.arange(whole, dtype="f4") - (margin + n / 2)
                for whole, n in zip(self.shape, frame, strict=True)
            )
        )
        self.frequency = np.hypot(*np.ix_(*(fft.fftfreq(n).astype("f4") for n in self.shape)))

    def zeros(self):
        return np.zeros(self.shape, "f4")

    def somewhere(self, rng, reach=0.5):
        return tuple(rng.uniform(-reach, reach) * n for n in self.frame)

    def axes(self, rng, centre=(0, 0)):
        """Return two coordinates about `centre`, turned by a random angle."""
        angle = rng.uniform(0, TURN)
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        y, x = self.y - centre[0], self.x - centre[1]
        return cos * y + sin * x, cos * x - sin * y

    def patch(self, centre, size, stretch=1.0):
        """Return the slices round an ellipse, and the squared radius there: 1 on its rim."""
        y, x = (self.y - centre[0]) * stretch / size, (self.x - centre[1]) / (stretch * size)
        rows, columns = (slice(*np.searchsorted(v.ravel(), (-1.2, 1.2))) for v in (y, x))
        return (rows, columns), y[rows] ** 2 + x[:, columns] ** 2

    def noise(self, rng, cutoff):
        """Return a random landscape of RMS 1, with little above that frequency."""
        weight = np.exp(-2 * (self.frequency[:, : self.shape[1] // 2 + 1] / cutoff) ** 2)
        white = fft.rfft2(rng.standard_normal(self.shape, "f4"))
        hills = fft.irfft2(white * weight, self.shape)
        return (hills - hills.mean()) / hills.std()

    def no_steeper(self, phase, frequency, where=True):
        """Scale the phase down until no local frequency in the frame exceeds that one."""
        slope = np.hypot(*np.gradient(phase[self.seen]))
        steepest = float(slope.max(where=where, initial=1e-9))
        return phase * min(1.0, TURN * frequency / steepest)


def bumps(rng, canvas, band, highest=15, widths=(0.07, 0.35)):
    phase = canvas.zeros()
    for _ in range(rng.integers(1, 5)):
        u, v = canvas.axes(rng, canvas.somewhere(rng, 0.35))
        width = rng.uniform(*widths) * min(canvas.frame)
        height = rng.uniform(1, highest) * (1 if rng.random() < 0.7 else -1)
        spread = (u / width) ** 2 + (v / (width * rng.uniform(0.6, 1.6))) ** 2
        phase += height * np.exp(-np.minimum(spread, 30))
    return Thing("bumps", canvas.no_steeper(phase, rng.uniform(0.3, 0.75) * band))


def terraces(rng, canvas, band):
    """Parallel steps or square mesas, which never meet: no step is over 2.5 rad."""
    u, v = canvas.axes(rng, canvas.somewhere(rng, 0.15))
    side, nested = min(canvas.frame), rng.random() < 0.5
    across = np.maximum(abs(u), abs(v)) if nested else u + 0.4 * side
    phase, edge = canvas.zeros(), 0.0
    for _ in range(rng.integers(1, 5)):
        edge += max(2 / band, rng.uniform(0.1, 0.3) * side)
        step = rng.uniform(0.4, 2.5) * (1 if rng.random() < 0.7 else -1)
        phase += step * np.clip(edge - across + 0.5, 0, 1)
    return Thing("terraces", phase)


def grating(rng, canvas, band):
    frequency = rng.uniform(0.1, 0.5) * band
    phase = rng.uniform(0.3, 3) * np.sin(TURN * frequency * canvas.axes(rng)[0])
    # A phase grating's orders reach one step beyond its steepest slope.
    return Thing("grating", canvas.no_steeper(phase, 0.9 * band - frequency))


def texture(rng, canvas, band):
    fine = rng.uniform(0.15, 0.6) * canvas.noise(rng, rng.uniform(0.4, 0.8) * band)
    return Thing("texture", canvas.no_steeper(fine, 0.8 * band))


def tissue(rng, canvas, band):
    phase = rng.uniform(1, 3) * canvas.noise(rng, max(0.12 * band, 2 / min(canvas.frame)))
    phase += rng.uniform(0.2, 0.6) * canvas.noise(rng, 0.5 * band)
    passes = np.exp(-rng.uniform(0, 0.3) * canvas.noise(rng, 0.3 * band) ** 2 / 2)
    return Thing("tissue", canvas.no_steeper(phase, 0.8 * band), passes)


def smooth(rng, canvas, band):
    return (bumps, terraces, grating, texture, tissue)[rng.integers(5)](rng, canvas, band)


def _scatter(rng, canvas, size, count):
    """Yield the centres and radii of up to `count` discs, which may touch but not overlap."""
    placed = np.empty((0, 3))
    for _ in range(25 * count):
        centre = canvas.somewhere(rng, 0.5 if len(placed) else 0.3)
        radius = size * rng.uniform(0.85, 1.15)
        if np.all(np.hypot(*(placed[:, :2] - centre).T) > placed[:, 2] + radius):
            placed = np.vstack([placed, (*centre, radius)])
            yield centre, radius
        if len(placed) == count:
            return


def cells(rng, canvas, band):
    height, crowded = rng.uniform(1, 7), rng.random() < 0.35
    size = max(0.35 * height, 1.3) / band * rng.uniform(1, 1.7)
    count = min(150, int(np.prod(canvas.frame) / size**2 / 3) + 1) if crowded else 8
    phase, nucleus = canvas.zeros(), rng.uniform(-0.3, 0.25)  # below zero, a red cell's dimple
    for centre, radius in _scatter(
        rng, canvas, size, count if crowded else rng.integers(count) + 1
    ):
        patch, r2 = canvas.patch(centre, radius, rng.uniform(0.85, 1.18))
        body = np.clip(1 - r2, 0, 1) ** 1.3 * (1 + nucleus * np.exp(-6 * r2))
        phase[patch] += height * rng.uniform(0.8, 1) * body / max(1, 1 + nucleus)
    return Thing(f"{'crowded ' * crowded}cells of {height:.1f} rad", phase)


def beads(rng, canvas, band):
    height = rng.uniform(1, 4) if rng.random() < 0.5 else rng.uniform(4, 18)
    size = min(rng.uniform(1.5, 4) / band, 0.2 * min(canvas.frame))
    phase = canvas.zeros()
    for centre, radius in _scatter(rng, canvas, size, rng.integers(1, 7)):
        patch, r2 = canvas.patch(centre, radius)
        phase[patch] += height * radius / size * np.sqrt(np.clip(1 - r2, 0, 1))
    return Thing(f"beads of {height:.1f} rad", phase)


def mirror(rng, canvas, band):
    size = rng.uniform(0.36, 0.49) * min(canvas.frame)
    u, v = (axis / size for axis in canvas.axes(rng, canvas.somewhere(rng, 0.02)))
    r2 = u**2 + v**2
    hole = rng.uniform(0.15, 0.4) if rng.random() < 0.4 else 0
    inside = (r2 < 1) & (r2 >= hole**2)
    # Defocus, astigmatism, coma, trefoil and spherical aberration, with their sizes in waves.
    terms = r2, u * v, (3 * r2 - 2) * u, u * (u**2 - 3 * v**2), r2 * (r2 - 1)
    waves = rng.normal(0, (3, 1.5, 0.3, 0.3, 0.8)).tolist()
    phase = TURN * sum(size * term for size, term in zip(waves, terms, strict=True))
    phase = canvas.no_steeper(phase, rng.uniform(0.25, 0.9) * band, inside[canvas.seen])
    return Thing("annular mirror" if hole else "mirror", phase, inside.astype("f4"), True)


def shadows(rng, canvas, band):
    """Bumps behind discs, an edge or a needle, and dust. One in twenty has a bar right across."""
    passes, side = canvas.zeros() + 1, min(canvas.frame)
    left = 0.0 if rng.random() < 0.65 else rng.uniform(0.15, 0.7)
    u, v = canvas.axes(rng, canvas.somewhere(rng, 0.1))
    form = str(
        rng.choice(["discs", "edge", "needle", "dust", "bar"], p=[0.35, 0.2, 0.2, 0.2, 0.05])
    )
    if form == "discs":
        size = rng.uniform(0.06, 0.16) * side
        for centre, radius in _scatter(rng, canvas, size, rng.integers(1, 4)):
            patch, r2 = canvas.patch(centre, radius, rng.uniform(0.8, 1.25))
            passes[patch][r2 < 1] = left
    elif form == "edge":
        passes[u > rng.uniform(0.05, 0.3) * side] = left
    elif form != "dust":
        passes[(abs(u) < rng.uniform(0.02, 0.07) * side) & ((v > 0) | (form == "bar"))] = left
    for _ in range(rng.integers(5, 30) if form == "dust" else rng.integers(4)):
        patch, r2 = canvas.patch(canvas.somewhere(rng), rng.uniform(1.5, 8))
        passes[patch][r2 < 1] *= rng.uniform(0.2, 0.6) if rng.random() < 0.5 else 0
    name = f"{'half-clear' if left else 'opaque'} {form}"
    return Thing(name, bumps(rng, canvas, band, 8).phase, passes)


def rough(rng, canvas, band):
    """The deformation of a rough plate. The bench adds the roughness."""
    phase = bumps(rng, canvas, band, widths=(0.2, 0.7)).phase
    phase *= rng.uniform(3, 20) / float(np.ptp(phase[canvas.seen]))
    # A tilt moves the speckle across the lens; a quarter of its radius costs 16% of correlation.
    phase = canvas.no_steeper(phase, 0.25 * band)
    name = f"deformed by {np.ptp(phase[canvas.seen]):.0f} rad"
    if rng.random() < 0.75:
        return Thing(f"plate {name}", phase)
    inside = np.hypot(canvas.y, canvas.x) < rng.uniform(0.38, 0.55) * min(canvas.frame)
    return Thing(f"disc {name}", phase, inside.astype("f4"), True)
