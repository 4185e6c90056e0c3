import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fringeline.common.angles import wrap
from fringeline.preprocess.holography.bands import BANDS, phase_bands
from fringeline.simulate import noise, surfaces
from fringeline.simulate.fields import grid


@given(st.floats(-3, 3), st.floats(-2.5, 2.5), st.floats(-2.5, 2.5))
def test_bands_ignore_a_constant_and_a_tilt(offset, down, across):
    rng = np.random.default_rng(0)
    phase = noise.gaussian(rng, surfaces.caps(rng, (50, 70), height=1), 0.2)
    y, x = grid(phase.shape)
    tilted = wrap(phase + offset + down * y + across * x)
    np.testing.assert_allclose(phase_bands(tilted), phase_bands(phase), atol=2e-3)


def test_straight_fringes_have_no_detail_even_at_borders_and_holes():
    y, x = grid((40, 57))
    phase = wrap(1.3 * y - 2.0 * x)
    phase[10:20, 30:33] = np.nan
    bands = phase_bands(phase, multiple=16)
    assert bands.shape == (8, 48, 64)
    assert np.isfinite(bands).all()
    assert np.abs(bands[:BANDS, :40, :57]).max() < 1e-3
