import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph
from skimage.restoration import unwrap_phase
from support import wrong_pixels

from fringeline.common.angles import wrap
from fringeline.common.parallel import sharing
from fringeline.simulate import noise, surfaces
from fringeline.unwrap import herraez, unwrap_herraez
from fringeline.unwrap.jumps import Loops, integrate
from fringeline.unwrap.tree import join_smoothest


@given(st.integers(2, 40), st.integers(2, 40), st.floats(0.5, 3), st.floats(0, 0.2), st.integers(0))
def test_cutting_from_residues_equals_building_the_tree(rows, columns, sigma, holes, seed):
    rng = np.random.default_rng(seed)
    phase = noise.gaussian(rng, np.zeros((rows, columns), np.float32), sigma)
    phase[rng.random(phase.shape) < holes] = np.nan
    tree = herraez.build_tree(phase, Loops.of(phase), None)
    loops = Loops.of(phase)
    assert herraez.cut_from_residues(phase, loops, None, phase.size**2)
    np.testing.assert_array_equal(integrate(phase, loops.jumps), tree)


@pytest.mark.parametrize(("shape", "threads"), [((9, 2), 1), ((40, 50), 1), ((300, 310), 3)])
def test_the_tree_is_scipys_minimum_spanning_tree_in_any_number_of_bands(shape, threads, rng):
    jumps, ranks = rng.integers(-9, 9, (2, *shape), "i2"), rng.integers(0, 256, (2, *shape), "u1")
    with sharing(threads):
        turns = np.rint(join_smoothest(np.zeros(shape, "f4"), jumps, ranks) / (2 * np.pi)).ravel()
    inside = np.ones(jumps.shape, bool)
    inside[0, :, -1] = inside[1, -1] = False
    axes, ones = np.divmod(edges := np.flatnonzero(inside), turns.size)
    costs = 1.0 + ranks[inside].astype(int) * jumps.size + edges
    graph = coo_array((costs, (ones, ones + np.where(axes, shape[1], 1))), (turns.size,) * 2)
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    wanted = jumps.ravel()[(tree.data.astype(int) - 1) % jumps.size]
    np.testing.assert_array_equal(turns[tree.col] - turns[tree.row], wanted)
    assert turns[0] == 0


def test_a_walk_may_leave_the_rows_near_the_residues():
    y, x = np.indices((400, 400)) - 199.5
    phase = wrap(np.arctan2(y, x) + 0.5 * (np.abs(x) < 1) * np.cos(np.pi * y + 1))
    loops = Loops.of(phase)
    assert herraez.cut_from_residues(phase, loops, None, phase.size)
    tree = herraez.build_tree(phase, Loops.of(phase), None)
    np.testing.assert_array_equal(integrate(phase, loops.jumps), tree)


@pytest.mark.parametrize("sigma", [0.7, 0.85])
def test_no_more_wrong_pixels_than_scikit_image(sigma, rng):
    ours = theirs = 0
    for _ in range(4):
        truth = surfaces.curved(rng)
        phase = noise.gaussian(rng, truth, sigma)
        ours += wrong_pixels(unwrap_herraez(phase), truth)
        theirs += wrong_pixels(unwrap_phase(phase, rng=0), truth)
    assert ours <= theirs
