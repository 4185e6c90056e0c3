"""Run a set-up of the optical bench through the pipeline, and count what is right and trusted."""

from dataclasses import dataclass

import numpy as np
from optical_bench import kind_of, set_up
from scipy import ndimage

from fringeline import FringelineError, Pipeline

TURN = 2 * np.pi
WRONG_RAD = 1
WARNINGS = frozenset(
    {"saturated", "turns_uncertain", "no_fringes", "reference_lost", "background_mismatch"}
)
MISLEADING_SHARE = 0.02  # of a frame's trusted pixels
MISLEADING_PIXELS = 50  # fewer wrong ones do not condemn a frame
_ROUNDING_RAD = 1e-4  # of the bench's float32 truth
_REFUSED_PITCH = 4, 4  # the grid to count on where there is no result at all


@dataclass(frozen=True)
class Counts:
    """One frame's result pixels."""

    trusted: int
    wrong: int  # and trusted
    lit: int
    right: int  # and lit
    right_trusted: int  # and lit
    flags: frozenset[str]
    # Against the phase that the lens passes, whole turns aside: sums of squares, in rad^2.
    raw_error: float = 0  # of `wrapped`, where it is lit
    denoised_error: float = 0
    trusted_error: float = 0  # of `denoised`, where it is trusted
    uncertainty: float = 0  # there too
    covered: int = 0  # trusted pixels within twice their uncertainty

    @property
    def error_share(self):
        """The RMS error of `denoised` over that of `wrapped`."""
        return (
            (self.denoised_error / self.raw_error) ** 0.5 if self.raw_error > 1e-8 * self.lit else 0
        )

    @property
    def refused(self):
        """There was light to measure, and the frame was turned down."""
        return "no_fringes" in self.flags and self.lit > 0

    @property
    def misleads(self):
        """Too much of what is trusted is wrong, and no flag warns of it."""
        many = self.wrong >= MISLEADING_PIXELS and self.wrong > MISLEADING_SHARE * self.trusted
        return many and not self.flags & WARNINGS

    @property
    def doubted(self):
        return self.right - self.right_trusted


@dataclass(frozen=True)
class Score:
    seed: int
    kind: str
    description: str
    frames: list[Counts]


@dataclass(frozen=True)
class Judged:
    """One frame's counts, and the pictures behind them, by name."""

    counts: Counts
    pictures: dict[str, np.ndarray]


def score(seed, **settings):
    """Return the counts for each frame of that seed's set-up. `settings` go to the pipeline."""
    bench = set_up(seed)
    counts = [judged.counts for judged in judge(bench, **settings)]
    return Score(seed, kind_of(seed), bench.description, counts)


def judge(bench, **settings):
    """Yield each frame of a set-up, judged."""
    try:
        pipeline = Pipeline("holo", **{"threads": 1, **bench.settings, **settings})
    except FringelineError as error:
        if "no fringes" not in str(error):
            raise
        # The background was turned down, and so all the frames are.
        yield from (_refused(truth, _REFUSED_PITCH, {"no_fringes"}) for truth in bench.truths)
        return
    sign = turns = None
    for frame, truth in zip(bench.frames, bench.truths, strict=True):
        result = pipeline(frame)
        unwrapped, trusted = result["unwrapped"], result["confidence"] > 0.5
        pitch = result.info.get("pitch_px") or np.divide(truth.phase.shape, unwrapped.shape)
        if "no_fringes" in result.flags and not trusted.any():
            yield _refused(truth, pitch, result.flags)
            continue
        at = np.indices(unwrapped.shape) * np.reshape(pitch, (2, 1, 1))
        lit, dark = _sample(truth.lit, at), _dark(truth.light, at, pitch)
        # The sideband is the pipeline's choice, but only once in a stream.
        sign = sign or min((1, -1), key=lambda s: np.hypot(*_tilt(bench, result, s)))
        expected = sign * _sample(truth.phase, at, order=1)
        if not bench.subtracts:
            expected = expected + TURN * np.tensordot(_tilt(bench, result, sign), at, 1)
        level = _level(unwrapped - expected, trusted & ~dark, lit)
        if not bench.subtracts:
            expected = expected + (level or 0)
        else:
            if level is not None and (turns is None or "turns_uncertain" in result.flags):
                turns = round(level / TURN)
            expected = expected + TURN * (turns or 0)
        error = unwrapped - expected
        right = (abs(error) <= WRONG_RAD) & ~dark
        masks = trusted, trusted & ~right, lit, lit & right, lit & right & trusted
        seen = expected + sign * _sample(truth.blur, at, order=1)
        raw, left = (
            _miss(result[name], seen, lit, not bench.subtracts) for name in ("wrapped", "denoised")
        )
        sigma = result["uncertainty"]
        sums = [
            float(np.nansum(v[m] ** 2))
            for v, m in ((raw, lit), (left, lit), (left, trusted), (sigma, trusted))
        ]
        covered = int((abs(left) <= 2 * sigma + _ROUNDING_RAD)[trusted].sum())
        pictures = {
            "amplitude": result["amplitude"],
            "truth": np.where(dark, np.nan, expected),
            "unwrapped": unwrapped,
            "error": np.where(dark, np.nan, error),
            "confidence": result["confidence"],
            "error over uncertainty": np.where(trusted, left / sigma, np.nan),
            "wrong": trusted & ~right,
            "doubted": lit & right & ~trusted,
        }
        counts = Counts(*(int(m.sum()) for m in masks), frozenset(result.flags), *sums, covered)
        yield Judged(counts, pictures)


def _miss(phase, truth, lit, any_level):
    """Return a phase's error within half a turn. Without a zero, its level is not an error."""
    error = np.exp(1j * (phase - truth))
    return np.angle(error * np.nansum(error[lit]).conj() if any_level and lit.any() else error)


def _refused(truth, pitch, flags):
    at = np.mgrid[: truth.lit.shape[0] : pitch[0], : truth.lit.shape[1] : pitch[1]]
    lit = int(_sample(truth.lit, at).sum())
    return Judged(Counts(0, 0, lit, lit, 0, frozenset(flags)), {"truth": truth.phase})


def _sample(picture, at, order=0):
    return ndimage.map_coordinates(picture, at, order=order, mode="nearest")


def _dark(light, at, pitch):
    """Return the result pixels that lie more than one of their own size from any object light."""
    if light.all() or not light.any():
        return np.full(at.shape[1:], not light.any())
    return _sample(ndimage.distance_transform_edt(~light, 1 / np.asarray(pitch)), at) > 1


def _tilt(bench, result, sign):
    """Return the frequency that is left in the phase, if the result is from that sideband."""
    return (sign * np.asarray(bench.carrier) - result.info["carrier"] + 0.5) % 1 - 0.5


def _level(error, *masks):
    """Return the median error over the first of the masks that holds any, or None."""
    for mask in masks:
        if (values := error[mask & np.isfinite(error)]).size:
            return float(np.median(values))
    return None
