import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.restoration import unwrap_phase
from support import wrong_pixels

from fringeline.simulate import noise, surfaces
from fringeline.unwrap import herraez, unwrap_herraez
from fringeline.unwrap.jumps import find_jumps, find_residues, integrate
from fringeline.unwrap.quality import edge_ranks


@given(st.integers(2, 40), st.integers(2, 40), st.floats(0.5, 3), st.floats(0, 0.2), st.integers(0))
def test_cutting_from_residues_equals_building_the_tree(rows, columns, sigma, holes, seed):
    rng = np.random.default_rng(seed)
    phase = noise.gaussian(rng, np.zeros((rows, columns), np.float32), sigma)
    phase[rng.random(phase.shape) < holes] = np.nan
    jumps, ranks = find_jumps(phase), edge_ranks(phase)
    tree = herraez._join_pixels(phase, jumps, ranks)
    assert herraez._cut_from_residues(jumps, find_residues(jumps), ranks, phase.size**2)
    assert not find_residues(jumps).any()
    np.testing.assert_array_equal(integrate(phase, jumps), tree)


@pytest.mark.parametrize("sigma", [0.7, 0.85])
def test_no_more_wrong_pixels_than_scikit_image(sigma, rng):
    ours = theirs = 0
    for _ in range(4):
        truth = surfaces.curved(rng)
        phase = noise.gaussian(rng, truth, sigma)
        ours += wrong_pixels(unwrap_herraez(phase), truth)
        theirs += wrong_pixels(unwrap_phase(phase, rng=0), truth)
    assert ours <= theirs
