import numpy as np
import pytest
from support import rms

from fringeline.simulate import noise, surfaces

FLAT = np.zeros((256, 256), np.float32)


def test_zero_db_is_the_papers_sigma(rng):
    assert rms(noise.PAPER["Gaussian 0 dB"](rng, FLAT)) == pytest.approx(1.122, rel=0.02)


def test_speckle_scales_with_the_wrapped_value(rng):
    noisy = noise.speckle(rng, FLAT + 1 + 2 * np.pi, 0.1)
    assert (noisy.mean(), noisy.var()) == pytest.approx((1, 0.1), rel=0.03)


@pytest.mark.parametrize("surface", [surfaces.planar, surfaces.curved])
def test_paper_surfaces_span_ten_pi(surface, rng):
    phase = surface(rng)
    assert (phase.min(), phase.max()) == pytest.approx((-5 * np.pi, 5 * np.pi))
