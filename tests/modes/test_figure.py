"""A surface's figure, through a whole pipeline."""

import numpy as np
import pytest
from lensless import record
from scipy import ndimage

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap

Y, X = np.indices((300, 360)) + 0.5
WAVES = {2: 0.8, 4: -0.5, 6: 0.12, 7: 0.05, 11: 0.2}


def mirror(x=190, y=145, radius=120):
    """Return the distance from the centre in radii, and a wavefront in waves of Noll's terms."""
    u, v = (X - x) / radius, (y - Y) / radius
    r2 = u * u + v * v
    terms = {2: 2 * u, 4: 3**0.5 * (2 * r2 - 1), 6: 6**0.5 * (u * u - v * v)}
    terms |= {7: 8**0.5 * (3 * r2 - 2) * v, 11: 5**0.5 * (6 * r2 * r2 - 6 * r2 + 1)}
    return r2**0.5, {term: WAVES[term] * shape for term, shape in terms.items()}


def frames_of(mode, rng, lit, waves):
    field = 0.7 * lit * np.exp(2j * np.pi * waves)
    if mode == "steps":
        return [rng.poisson(2000 * abs(1 + field * 1j**k) ** 2) for k in range(4)]
    return [record(rng, field) if mode == "holo" else field + rng.normal(0, 0.02, X.shape)]


def terms_of(result, count=15):
    return [result.numbers[f"figure.z{term}_waves"] for term in range(4, count + 1)]


WANTED = [WAVES.get(term, 0) for term in range(4, 16)]


@pytest.mark.parametrize("mode", ["steps", "holo", "phase"])
@pytest.mark.parametrize("pupil", [None, (190, 145, 120)])
def test_a_mirror_gives_its_pupil_its_terms_and_its_figure(mode, pupil, rng):
    r, parts = mirror()
    pipeline = Pipeline(mode, zernike=15, pupil=pupil, zernike_remove=(1, 2, 3, 4))
    (result,) = pipeline.map(frames_of(mode, rng, r < 1, sum(parts.values())))
    assert not result.flags
    assert result.info["pupil"] == pytest.approx((190, 145, 120, 0), abs=0.6)
    assert terms_of(result) == pytest.approx(WANTED, abs=0.01)
    assert result.numbers["figure.coverage"] > 0.9
    trusted = ndimage.zoom(np.isfinite(result["figure"]), np.divide(r.shape, result.grid), order=0)
    left = (parts[6] + parts[7] + parts[11])[trusted & (r < 1)]
    assert result.numbers["figure.rms_waves"] == pytest.approx(left.std(), rel=0.04)
    assert result.numbers["figure.pv_waves"] == pytest.approx(np.ptp(left), rel=0.08)


def test_in_reflection_the_figure_is_the_surfaces():
    waves = sum(mirror()[1].values())
    chosen = {"zernike": 15, "pupil": (190, 145, 120), "wavelength_nm": 633, "denoise": "none"}
    result = Pipeline("phase", geometry="reflection", **chosen)(wrap(2 * np.pi * waves))
    assert terms_of(result) == pytest.approx(np.divide(WANTED, 2), abs=1e-4)


def test_a_found_pupil_is_held_and_follows_when_the_light_moves(rng):
    pipeline, found = Pipeline("steps", zernike=15), []
    for x in (190, 190, 183):
        r, parts = mirror(x)
        (result,) = pipeline.map(frames_of("steps", rng, r < 1, sum(parts.values())))
        assert terms_of(result) == pytest.approx(WANTED, abs=0.01)
        found.append(result.info["pupil"])
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize("masked", [False, True])
def test_a_hole_and_vanes_leave_no_whole_turn_in_the_figure(masked, rng):
    r, parts = mirror()
    lit = (r < 1) & (r > 0.3) & (abs(X - 190) > 2) & (abs(Y - 145) > 2)
    waves = sum(parts.values())
    pipeline = Pipeline("steps", zernike=15, zernike_remove=[1], mask=lit if masked else None)
    (result,) = pipeline.map(frames_of("steps", rng, lit, waves))
    assert result.info["pupil"][3] == pytest.approx(36, abs=1)
    assert result.numbers["figure.coverage"] > 0.85
    assert np.nanstd(result["figure"] - waves) < 0.01


def test_a_turned_down_edge_counts_in_full(rng):
    r = mirror()[0]
    edge = -0.5 * np.clip(10 * r - 9, 0, None) ** 2
    (result,) = Pipeline("steps", zernike=37).map(frames_of("steps", rng, r < 1, edge + X / 90))
    assert result.numbers["figure.rms_waves"] == pytest.approx(edge[r < 1].std(), rel=0.05)
    assert result.numbers["figure.pv_waves"] == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize("mode", ["steps", "holo"])
@pytest.mark.parametrize("at_rim", [0.2, 0.03, 1e-4])
def test_light_that_fades_gives_the_right_pupil_or_none(mode, at_rim, rng):
    r, parts = mirror()
    frames = frames_of(mode, rng, (r < 1) * at_rim ** (r * r), parts[4] / 3)
    (result,) = Pipeline(mode, zernike=4).map(frames)
    if at_rim > 0.1 or "pupil_unknown" not in result.flags:
        assert result.info["pupil"][2] == pytest.approx(120, rel=0.015)


def test_without_a_pupil_there_is_a_flag_and_no_number(rng):
    (result,) = Pipeline("steps", zernike=4).map(frames_of("steps", rng, 1, X / 40))
    assert result.flags == {"pupil_unknown"}
    assert np.isnan([*result.numbers.values(), *result["figure"].flat]).all()
    half = frames_of("steps", rng, X > 170, X / 40)
    (result,) = Pipeline("steps", zernike=4, pupil=(190, 145, 120)).map(half)
    assert result.flags == {"figure_doubtful"}


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"zernike": 3, "zernike_remove": [4]}, "from 1 to 3"),
        ({"zernike": 9, "pupil": (5, 5, 3, 4)}, "radius"),
        ({"zernike": 9, "unwrap": "none"}, "unwrapped"),
    ],
)
def test_wrong_settings_are_named(chosen, words):
    with pytest.raises(FringelineError, match=words):
        Pipeline("phase", denoise="none", **chosen)
