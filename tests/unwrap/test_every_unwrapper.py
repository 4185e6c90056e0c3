import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bump

from fringeline import FringelineError
from fringeline.common.angles import wrap
from fringeline.simulate import noise
from fringeline.unwrap import UNWRAPPERS

pytestmark = pytest.mark.parametrize("unwrap", UNWRAPPERS.values(), ids=UNWRAPPERS)
TRUTH = bump((61, 83), 40, 0.2)


def test_a_clean_surface_comes_back(unwrap):
    unwrapped = unwrap(wrap(TRUTH))
    assert unwrapped.dtype == np.float32
    assert np.ptp(unwrapped - TRUTH) < 1e-4


@given(
    rows=st.integers(1, 30), columns=st.integers(1, 30), holes=st.floats(0, 1), seed=st.integers(0)
)
def test_whole_turns_only_nan_in_place_and_the_same_bytes(unwrap, rows, columns, holes, seed):
    rng = np.random.default_rng(seed)
    phase = rng.uniform(-np.pi, np.pi, (rows, columns)).astype(np.float32)
    phase[rng.random(phase.shape) < holes**3] = np.nan
    before = phase.copy()
    unwrapped = unwrap(phase)
    np.testing.assert_allclose(wrap(unwrapped - phase), phase * 0, atol=1e-4)
    assert unwrapped.tobytes() == unwrap(phase).tobytes()
    np.testing.assert_array_equal(phase, before)


@pytest.mark.parametrize("how", ["nan", "infinity", "mask", "masked array"])
def test_islands_each_unwrap_around_holes(unwrap, how, rng):
    hidden = np.zeros(TRUTH.shape, bool)
    hidden[:, 30:34] = hidden[20:35, 45:60] = True
    phase = np.where(hidden, rng.uniform(-3, 3, TRUTH.shape), noise.gaussian(rng, TRUTH, 0.05))
    unwrapped = {
        "nan": lambda: unwrap(np.where(hidden, np.nan, phase)),
        "infinity": lambda: unwrap(np.where(hidden, np.inf, phase)),
        "mask": lambda: unwrap(phase, mask=hidden),
        "masked array": lambda: unwrap(np.ma.array(phase, mask=hidden)),
    }[how]()
    np.testing.assert_array_equal(np.isnan(unwrapped), hidden)
    for island in (np.s_[:, :30], np.s_[:, 34:]):
        assert np.nanstd((unwrapped - TRUTH)[island]) < 0.06


def test_all_masked_frame_is_all_nan(unwrap):
    assert np.isnan(unwrap(np.zeros((5, 7)), mask=np.ones((5, 7), bool))).all()


def test_phase_from_zero_to_two_pi_is_taken_as_well(unwrap):
    assert np.ptp(unwrap(TRUTH % (2 * np.pi)) - TRUTH) < 1e-4


@pytest.mark.parametrize("bad", [np.zeros(5), np.zeros((0, 3)), np.ones((3, 3), complex)])
def test_other_arrays_are_refused(unwrap, bad):
    with pytest.raises(FringelineError, match="2-D array of real radians"):
        unwrap(bad)
