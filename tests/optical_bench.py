"""Random, ordinary off-axis set-ups, simulated from the physics, with the truth for each frame.

The object's field passes a lens, perhaps some free space, and meets a tilted reference beam on a
camera. The fringes are a + b cos(2 pi (f_row y + f_column x) + phase).
"""

from dataclasses import dataclass

import numpy as np
import optical_objects as objects
from optical_objects import TURN, Canvas
from scipy import fft, ndimage

from fringeline import Frame, Stamp

KINDS = {
    "smooth": 0.19,
    "cells": 0.13,
    "beads": 0.08,
    "mirror": 0.1,
    "shadows": 0.1,
    "rough": 0.12,
    "defocused": 0.08,
    "stream": 0.2,
}  # and their shares
LIT = 4  # fringe power over the noise in one resolution cell
SPILL = 0.25  # of the open amplitude: the lens puts light into a shadow, which is not dark there
FRAME_NS = 25_000_000
MOSAICS = ((1, 0.2), (0.2, 0.04)), ((0.12, 1), (1, 0.25)), ((0.05, 0.35), (0.35, 1))


@dataclass(frozen=True)
class Truth:
    """What one frame shows, on the camera's grid."""

    phase: np.ndarray  # unwrapped; the difference, if there is a reference or a background
    light: np.ndarray  # where any object light arrives
    lit: np.ndarray  # where enough arrives to measure
    blur: np.ndarray  # what the lens adds to the phase, which no camera can undo


@dataclass(frozen=True)
class SetUp:
    kind: str
    description: str
    settings: dict  # for Pipeline("holo", ...)
    carrier: tuple[float, float]  # before any beam drift
    frames: list[Frame]
    truths: list[Truth]

    @property
    def subtracts(self):
        return "background" in self.settings or "reference" in self.settings


@dataclass(frozen=True)
class Moment:
    """The bench's state during one exposure."""

    sequence: int = 0
    ticks: int = 0  # the time, in frame periods
    sample: bool = True
    growth: float = 0.0  # the share of a stream's deformation
    piston: float = 0.0
    drift: tuple[float, float] = (0.0, 0.0)  # of the carrier
    blocked: bool = False


def kind_of(seed):
    return str(np.random.default_rng([seed, 0]).choice(list(KINDS), p=list(KINDS.values())))


def set_up(seed):
    """Return the set-up of that seed."""
    kind, rng = kind_of(seed), np.random.default_rng([seed, 1])
    bench = Bench(rng, kind)
    settings, notes = dict(bench.settings), bench.notes
    if rng.random() < 0.15:
        settings["carrier"] = tuple(round(f, 3) for f in bench.carrier)
    needs_zero = kind == "stream" or bench.subject == "rough"
    zero = rng.choice(
        ["", "background", "first"], p=[0, 0.4, 0.6] if needs_zero else [0.7, 0.2, 0.1]
    )
    if kind == "stream":
        moments = _stream(rng, bench, notes)
    elif zero == "first":
        # Nothing tells the whole turns of one sudden change, so its median is kept near zero.
        piston = rng.uniform(-1, 1) - bench.median_phase()
        moments = [Moment(sample=False), Moment(1, 1, piston=piston)]
    else:
        moments = [Moment(piston=rng.uniform(-np.pi, np.pi))]
    shots = [bench.expose(moment) for moment in moments]
    truths = [truth for _, truth in shots]
    if zero:
        if zero == "first":
            settings["reference"], origin = "first", truths[0]
        else:
            settings["background"], origin = bench.expose(Moment(sample=False))
        truths = [
            Truth(
                t.phase - origin.phase,
                t.light & origin.light,
                t.lit & origin.lit,
                t.blur - origin.blur,
            )
            for t in truths
        ]
    notes += [name for name in ("carrier", "background", "reference") if name in settings]
    frames = [
        Frame(pixels, Stamp("bench", moment.sequence, 10**18 + moment.ticks * FRAME_NS))
        for (pixels, _), moment in zip(shots, moments, strict=True)
    ]
    return SetUp(kind, ", ".join(notes), settings, bench.carrier, frames, truths)


def _stream(rng, bench, notes):
    count = int(rng.integers(8, 26))
    sequence, ticks, blocked = np.arange(count), np.arange(count), np.zeros(count, bool)
    if rng.random() < 0.4:
        at, length, dropped = rng.integers(5, count - 1), rng.integers(2, 21), rng.random() < 0.7
        ticks[at:] += length
        sequence[at:] += length * dropped
        notes.append(f"{length} {'dropped' if dropped else 'periods idle'} before frame {at}")
    if rng.random() < 0.35:
        at = rng.integers(2, count - 3)
        blocked[at : at + rng.integers(1, 4)] = True
        notes.append(f"{blocked.sum()} blocked from frame {at}")
    rate = rng.uniform(-0.4, 0.4) * (rng.random() < 0.6)
    shake = rng.uniform(0.05, 0.8) * (rng.random() < 0.6)
    piston = rate * ticks + shake * rng.standard_normal(count)
    # The beam turns by at most 0.7 rad across the frame in one period, and stays in its band.
    turning = min(0.7 / TURN / max(bench.canvas.frame), 0.2 * bench.band / ticks[-1])
    turning *= rng.uniform(0.2, 1) * (rng.random() < 0.5)
    along = _direction(rng)
    growth = min(1 / ticks[-1], 0.6 / float(abs(bench.deformation).max()))  # 0.6 rad a period
    notes.append(f"{count} frames, {rate:+.2f} rad each, shake {shake:.2f}, beam {turning:.0e}")
    return [
        Moment(int(n), int(t), True, float(growth * t), float(p), tuple(turning * t * along), b)
        for n, t, p, b in zip(sequence, ticks, piston, blocked, strict=True)
    ]


def _direction(rng):
    angle = rng.uniform(0, TURN)
    return np.array([np.sin(angle), np.cos(angle)])


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _phasor(phase):
    field = np.empty(phase.shape, "c8")
    field.real, field.imag = np.cos(phase), np.sin(phase)
    return field


def _choose_carrier(rng, subject, mosaic, frame):
    """Return a carrier, and the radius round it that is clear of the other orders."""
    lattice = 0.5 if mosaic else 1  # the spectrum repeats at these steps

    def from_zero_order(frequency):
        return float(np.hypot(*(frequency - lattice * np.round(frequency / lattice))))

    # Speckle has a zero order twice as wide as its band. A clear object has a narrow one.
    clearance = {"rough": rng.uniform(2.6, 3.5), "mirror": 1.35}.get(subject, rng.uniform(1.7, 3.2))
    least = max(4 / min(frame), {"cells": 0.04, "beads": 0.04, "rough": 0.045}.get(subject, 0))
    while True:
        if subject == "mirror":
            size = rng.uniform(0.04, 0.1)
        else:
            size = 1 / (rng.uniform(2.6, 6) if rng.random() < 0.7 else _log_uniform(rng, 6, 25))
        carrier = size * _direction(rng)
        room = min(from_zero_order(carrier) / clearance, from_zero_order(2 * carrier) / 2.2)
        if room >= least:
            return carrier, room


class Bench:
    """One object, its optics and a camera."""

    def __init__(self, rng, kind):
        self.rng, self.settings = rng, {}
        among = {
            "defocused": ["smooth", "cells", "cells", "rough", "rough"],
            "stream": ["smooth", "smooth", "cells", "mirror", "shadows", "rough", "rough"],
        }
        self.subject = subject = str(rng.choice(among.get(kind, [kind])))
        low, high = (128, 240) if kind == "stream" else (200, 640)
        if kind != "stream" and rng.random() < 0.03:
            low, high = 700, 1280
        frame = tuple(round(_log_uniform(rng, low, high)) for _ in range(2))
        mosaic = rng.random() < 0.1
        carrier, room = _choose_carrier(rng, subject, mosaic, frame)
        # Refocusing needs the right sideband. This one is well on the side that the manual names.
        while kind == "defocused" and carrier @ (0.383, 0.924) < 0.2 * np.hypot(*carrier):
            carrier, room = _choose_carrier(rng, subject, mosaic, frame)
        self.carrier = tuple(carrier.tolist())
        curved = kind != "defocused" and subject != "mirror" and rng.random() < 0.5
        sweep = rng.uniform(0.03, 0.35) * room * curved  # of the frequency, out to a corner
        self.band = (room - sweep) * (1 if subject == "mirror" else rng.uniform(0.8, 1))
        blur = rng.uniform(8, 40) if kind == "defocused" else 0  # px, for the steepest ray
        self.canvas = Canvas(frame, int(np.clip(2 / self.band, 16, 64) + blur))
        self._place_object(kind == "stream")
        self.notes = [self.thing.name, f"{frame[0]}x{frame[1]}"]
        self.notes.append(f"period {1 / np.hypot(*carrier):.1f}, band {self.band:.3f}")
        self._place_lens(blur)
        self._place_beams(sweep)
        self.camera = Camera(rng, frame, mosaic, self.notes)

    def _place_object(self, moving):
        rng, canvas = self.rng, self.canvas
        self.thing = getattr(objects, self.subject)(rng, canvas, self.band * (0.7 if moving else 1))
        self.deformation = 0
        if moving:
            self.deformation = objects.bumps(rng, canvas, 0.3 * self.band, 8, (0.2, 0.6)).phase
        if self.subject == "rough":
            self.surfaces = rng.standard_normal((2, *canvas.shape, 2), "f4").view("c8")[..., 0]
            self.correlation = rng.uniform(0.8, 1)
            self.thing.name += f", correlation {self.correlation:.2f}"
            if moving:
                self.thing.phase = canvas.zeros()
                self.thing.name = f"rough, correlation {self.correlation:.2f}"
        self.moving = moving

    def _place_lens(self, blur):
        rng, frequency = self.rng, self.canvas.frequency
        # An interferometer images the mirror's rim more sharply than its fringes can resolve.
        cutoff = 0.25 if self.subject == "mirror" else self.band
        self.lens = np.clip((1 - frequency / cutoff) / 0.1, 0, 1)  # its outer tenth is soft
        self.free_space = None
        if blur:
            wavelength_nm, pixel_um = float(rng.choice([532, 633, 780])), rng.uniform(1, 6)
            wavelength = wavelength_nm / 1000 / pixel_um
            distance = blur / (wavelength * self.band) * (1 if rng.random() < 0.5 else -1)
            sine2 = (wavelength * frequency) ** 2
            lag = sine2 / (1 + np.sqrt(1 - sine2))  # 1 - cosine, without cancellation
            self.free_space = _phasor(TURN * distance / wavelength * lag)
            self.settings.update(
                refocus_um=distance * pixel_um, wavelength_nm=wavelength_nm, pixel_um=pixel_um
            )
            self.notes.append(f"blurred by {blur:.0f} px")

    def _place_beams(self, sweep):
        rng, canvas = self.rng, self.canvas
        rows, columns = canvas.seen
        self.y, self.x = canvas.y[rows], canvas.x[:, columns]
        corner = float(np.hypot(*canvas.frame)) / 2
        fall = rng.uniform(0.1, 1.5) * (rng.random() < 0.6)  # of the log amplitude, to a corner

        def profile():
            y, x = canvas.somewhere(rng, 0.1)
            return np.exp(-fall * ((canvas.y - y) ** 2 + (canvas.x - x) ** 2) / corner**2)

        ratio = _log_uniform(rng, 0.04, 0.4 if self.subject == "rough" else 1)
        self.object_beam = profile() * ratio**0.5
        self.reference_beam = profile()[canvas.seen]
        if self.subject == "mirror" and rng.random() < 0.5:  # both beams share the pupil
            self.reference_beam = self.reference_beam * self.thing.passes[canvas.seen]
        y, x = canvas.somewhere(rng, 0.1)
        bowl = rng.uniform(0.7, 1) * (self.y - y) ** 2 + (self.x - x) ** 2
        self.curvature = bowl * (np.pi * sweep / (1.2 * corner) * (1 if rng.random() < 0.5 else -1))
        self.glass = 1
        self.notes.append(f"ratio {ratio:.2f}")
        if sweep:
            self.notes.append(f"curved {np.ptp(self.curvature):.0f} rad")
        if rng.random() < 0.3:
            f_row, f_column = (rng.uniform(0.01, 0.09) * _direction(rng)).tolist()
            depth = rng.uniform(0.01, 0.06) * ratio**0.5  # up to 3% of the true fringes
            self.glass = 1 + depth * np.cos(TURN * (f_row * self.y + f_column * self.x))
            self.notes.append("stray fringes")

    def median_phase(self):
        phase, passes = self.thing.phase[self.canvas.seen], self.thing.passes
        return float(np.median(phase if passes is None else phase[passes[self.canvas.seen] > 0]))

    def _through_lens(self, field):
        return fft.ifft2(fft.fft2(field) * self.lens)[self.canvas.seen]

    def _image(self, moment):
        """Return the object's phase and blur, its field on the camera, its power and its light."""
        thing, canvas = self.thing, self.canvas
        phase = thing.phase + moment.growth * self.deformation if moment.sample else canvas.zeros()
        passes = thing.passes if moment.sample or thing.is_stop else None
        amplitude = self.object_beam if passes is None else self.object_beam * passes
        field = amplitude * _phasor(phase)
        if self.subject == "rough":
            progress = min(1, moment.ticks / 20) if self.moving else float(moment.sample)
            kept = 1 - (1 - self.correlation) * progress
            surface = kept * self.surfaces[0] + (1 - kept**2) ** 0.5 * self.surfaces[1]
            field *= surface / float(2 * np.mean(self.lens**2)) ** 0.5
        spectrum = fft.fft2(field) * self.lens
        arriving = focused = fft.ifft2(spectrum)[canvas.seen]
        if self.free_space is not None:
            arriving = fft.ifft2(spectrum * self.free_space)[canvas.seen]
        if self.subject == "rough":
            power = amplitude[canvas.seen] ** 2  # the mean over speckles
            blur = np.zeros(canvas.frame, "f4")
        else:
            blur = np.angle(focused * _phasor(-phase[canvas.seen]))
            power = ndimage.uniform_filter(abs(focused) ** 2, 2 * int(0.25 / self.band) + 1)
        light = np.ones(canvas.frame, bool)
        if passes is not None:
            light = passes[canvas.seen] > 0
            if not light.all():
                light |= self._through_lens(passes).real > SPILL
        return phase[canvas.seen], blur, arriving, power, light

    def expose(self, moment):
        """Return a frame and its truth."""
        phase, blur, field, power, light = self._image(moment)
        if moment.blocked:
            field, power, light = 0 * field, 0 * power, np.zeros_like(light)
        d_row, d_column = map(float, moment.drift)
        optics = self.curvature + moment.piston + TURN * (d_row * self.y + d_column * self.x)
        # The carrier's phase is zero on the first pixel.
        y, x = np.ix_(*(np.arange(n, dtype="f4") for n in self.canvas.frame))
        tilt = _phasor(TURN * self.carrier[0] * y) * _phasor(TURN * self.carrier[1] * x)
        reference = self.reference_beam**2
        intensity = abs(field * tilt * _phasor(optics) + self.reference_beam) ** 2
        pixels = self.camera.record(intensity + reference * (self.glass - 1))
        snr = self.camera.snr(power * reference, power + reference) / (np.pi * self.band**2)
        return pixels, Truth(phase + optics, light, light & (snr >= LIT), blur)


class Camera:
    """Counts photons. Its gain is set on the first frame that it sees, and then left alone."""

    def __init__(self, rng, frame, mosaic, notes):
        self.rng = rng
        self.photons = _log_uniform(rng, 5, 20_000)  # per pixel, amid the reference beam
        self.read_noise = rng.uniform(1, 3 if self.photons < 100 else 10)  # electrons
        self.colours = np.float32(1)
        if mosaic:
            tile = np.roll(np.float32(MOSAICS[rng.integers(3)]), rng.integers(2, size=2), (0, 1))
            self.colours = tile[np.ix_(*(np.arange(n) % 2 for n in frame))]
        bits = int(rng.choice([8, 10, 12, 16, 0], p=[0.3, 0.1, 0.25, 0.2, 0.15]))
        self.dtype = {8: "u1", 0: "f4"}.get(bits, "u2")
        self.top = 2**bits - 1 if bits else _log_uniform(rng, 1, 10_000)
        self.offset = rng.uniform(0.01, 0.1) * self.top * (rng.random() < 0.6)
        if bits == 16 and rng.random() < 0.3:
            self.offset = 32768
        clips = bits and rng.random() < 0.08
        self.percentile = rng.uniform(97, 99.9) if clips else 100
        self.fill = 1 if clips else _log_uniform(rng, 0.25 if bits < 16 else 0.03, 0.85)
        self.gain = None  # grey levels per electron
        notes.append(f"{self.photons:.0f} photons, {f'{bits} bits' if bits else 'float'}")
        notes += ["mosaic"] * mosaic + ["clipped"] * bool(clips)
        notes += ["offset 32768"] * (self.offset == 32768)

    def record(self, intensity):
        mean = np.maximum(intensity, 0) * (self.photons * self.colours)
        electrons = self.rng.poisson(mean).astype("f4")
        electrons += self.read_noise * self.rng.standard_normal(mean.shape, "f4")
        if self.gain is None:
            brightest = float(np.percentile(electrons[::3, ::3], self.percentile))
            self.gain = self.fill * (self.top - self.offset) / brightest
        grey = electrons * self.gain + self.offset
        if self.dtype != "f4":
            grey = np.rint(grey).clip(0, self.top)
        return grey.astype(self.dtype)

    def snr(self, fringe_power, intensity):
        """Return one sideband's power over one pixel's noise variance."""
        photons = self.photons * float(self.colours.mean())
        rounding = 0 if self.dtype == "f4" else 1 / (12 * self.gain**2)
        return photons**2 * fringe_power / (photons * intensity + self.read_noise**2 + rounding)
