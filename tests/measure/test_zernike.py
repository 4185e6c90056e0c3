import numpy as np
import pytest
from galsim.zernike import zernikeBasis
from hypothesis import given, settings
from hypothesis import strategies as st
from support import real_frame

from fringeline.common.errors import FringelineError
from fringeline.common.parallel import sharing
from fringeline.measure.pupil import Pupil, find_pupil
from fringeline.measure.zernike import MOST_TERMS, fit_zernike
from fringeline.measure.zernike_terms import term_name, zernike_terms
from fringeline.preprocess.holography.phase_steps import estimate_steps, solve
from fringeline.unwrap import unwrap_herraez

SHAPE = 100, 120
PUPIL = Pupil((49.3, 60.6), 45.2)


def laid_out(pupil, count):
    """GalSim's terms on the grid, with y up, and which pixels are in the pupil."""
    row, column = np.indices(SHAPE)
    x, y = column - pupil.centre[1], (pupil.centre[0] - row) * pupil.aspect
    radius = np.hypot(x, y)
    hole = pupil.inner_radius / pupil.radius
    terms = zernikeBasis(count, x / pupil.radius, y / pupil.radius, R_inner=hole)[1:]
    return terms, (radius <= pupil.radius) & (radius >= pupil.inner_radius)


@pytest.mark.parametrize("obscuration", [0, 0.3, 0.7])
def test_the_terms_are_galsims(rng, obscuration):
    z = rng.uniform(obscuration, 1, 200) * np.exp(2j * np.pi * rng.random(200))
    theirs = zernikeBasis(66, z.real, z.imag, R_inner=obscuration)[1:]
    np.testing.assert_allclose(zernike_terms(66, z.real, z.imag, obscuration), theirs, atol=1e-7)


def test_the_terms_have_their_usual_names():
    names = {
        **{1: "piston", 2: "tilt x", 3: "tilt y", 4: "defocus", 5: "primary astigmatism 45"},
        **{6: "primary astigmatism 0", 7: "primary coma y", 8: "primary coma x"},
        **{9: "primary trefoil y", 11: "primary spherical", 16: "secondary coma x"},
        **{22: "secondary spherical", 37: "tertiary spherical", 36: "Z(7, 7)"},
    }
    assert {term: term_name(term) for term in names} == names
    assert len({term_name(term + 1) for term in range(MOST_TERMS)}) == MOST_TERMS


@settings(max_examples=20)
@given(
    column=st.floats(42, 78),
    hole=st.sampled_from([0, 0.2, 0.6]),
    aspect=st.floats(0.95, 1.05),
    count=st.integers(4, 45),
    missing=st.floats(0, 0.7),
    seed=st.integers(0, 999),
)
def test_the_fit_is_least_squares_over_the_valid_pixels(column, hole, aspect, count, missing, seed):
    rng, pupil = np.random.default_rng(seed), Pupil((49.3, column), 45.2, 45.2 * hole, aspect)
    terms, inside = laid_out(pupil, count)
    phase = np.tensordot(rng.normal(size=count), terms, 1) + rng.normal(0, 0.3, SHAPE)
    phase, valid = phase.astype(np.float32), rng.random(SHAPE) >= missing
    phase[40:46, 70:80], phase[20, 60], phase[~valid] = np.nan, np.inf, 1e4
    used, removed = inside & valid & np.isfinite(phase), [0, 3, count - 1][: 2 + (count > 4)]
    expected = np.linalg.lstsq(terms[:, used].T, phase[used])[0]
    left = phase[used] - expected[removed] @ terms[removed][:, used]
    fit = fit_zernike(phase, pupil, valid, count, [index + 1 for index in removed])
    np.testing.assert_allclose(fit.coefficients, expected, atol=1e-6)
    assert np.array_equal(np.isfinite(fit.figure), used)
    np.testing.assert_allclose(fit.figure[used], left, atol=1e-4)
    assert (fit.rms, fit.peak_to_valley) == pytest.approx((left.std(), np.ptp(left)), rel=1e-5)
    assert fit.coverage == pytest.approx(used.sum() / inside.sum(), abs=0.04)


@pytest.mark.parametrize(("count", "hole"), [(1, 0), (MOST_TERMS, 0), (79, 0.4), (37, 0.8)])
def test_few_terms_many_terms_and_thin_rings_keep_their_digits(rng, count, hole):
    pupil, truth = Pupil(PUPIL.centre, 45.2, 45.2 * hole), rng.normal(size=count)
    fit = fit_zernike(np.tensordot(truth, laid_out(pupil, count)[0], 1), pupil, None, count, [])
    np.testing.assert_allclose(fit.coefficients, truth, atol=1e-4)


def test_too_little_of_the_pupil_gives_none():
    phase, half = laid_out(PUPIL, 4)[0][3], np.indices(SHAPE)[1] > 60
    assert fit_zernike(phase, PUPIL, half) is None
    assert fit_zernike(phase, PUPIL, half, 4).coefficients == pytest.approx([0, 0, 0, 1], abs=1e-5)
    assert fit_zernike(phase * np.nan, PUPIL) is None
    assert fit_zernike(phase, Pupil((500, -500), 40)) is None
    assert fit_zernike(phase, Pupil((50, 60), 2)) is None


def test_bad_requests_are_refused():
    phase = np.zeros(SHAPE)
    for request in ({"terms": 0}, {"terms": 999}, {"remove": [38]}, {"valid": phase[1:] > 0}):
        with pytest.raises(FringelineError):
            fit_zernike(phase, PUPIL, **request)
    with pytest.raises(FringelineError, match="no area"):
        fit_zernike(phase, Pupil((50, 60), 20, 20))


def test_the_threads_do_not_change_the_fit(rng):
    phase, fits = rng.normal(size=(500, 500)), []
    for threads in (1, 3):
        with sharing(threads):
            fits.append(fit_zernike(phase, Pupil((250, 250), 240, 50)))
    assert np.array_equal(fits[0].coefficients, fits[1].coefficients)
    assert np.array_equal(fits[0].figure, fits[1].figure, equal_nan=True)
    assert fits[0].rms == fits[1].rms


def test_the_real_mirror_is_mostly_spherical_aberration():
    frames = [real_frame(f"steps/mirror/Image{k}.jpg") for k in range(5, 11)]
    solution = solve(frames, estimate_steps(frames))
    lit = np.abs(solution.field) > 5 * solution.noise
    pupil = find_pupil(lit)
    phase = unwrap_herraez(np.where(lit & pupil.mask(lit.shape), np.angle(solution.field), np.nan))
    fit = fit_zernike(phase, pupil, remove=[1])
    assert fit.peak_to_valley == pytest.approx(15.9, abs=0.3)
    assert fit.names[1 + np.abs(fit.coefficients[1:]).argmax()] == "primary spherical"
    assert fit_zernike(phase, pupil, remove=range(1, 38)).rms < 0.2
