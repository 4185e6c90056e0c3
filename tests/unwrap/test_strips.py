"""Results must not show how a frame was cut into strips."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fringeline.common.angles import polar
from fringeline.common.parallel import sharing
from fringeline.simulate.fields import speckle_field
from fringeline.unwrap import UNWRAPPERS, strips
from fringeline.unwrap.confidence import Evidence, confidence_map
from fringeline.unwrap.joins import joins_in
from fringeline.unwrap.light import Light, Optics
from fringeline.unwrap.runs import Runs

SIDES = st.integers(1, 40)


@given(SIDES, SIDES, st.floats(0, 1), st.integers(0))
def test_runs_are_labelled_as_by_scipy(rows, columns, share, seed):
    mask = np.random.default_rng(seed).random((rows, columns)) < share
    runs, (labels, count) = Runs.of(mask), ndimage.label(mask)
    assert runs.parts == count
    np.testing.assert_array_equal(runs.painted(runs.labels, mask.shape), labels)


@given(SIDES, SIDES, st.floats(1, 6), st.integers(0))
def test_the_light_is_closed_as_by_scipy(rows, columns, resolution, seed):
    rng, reach = np.random.default_rng(seed), round(3 * resolution)
    amplitude = rng.random((rows, columns), "f4")
    amplitude[rng.random(amplitude.shape) < 0.1] = rng.choice([np.nan, 0, -1])
    light, known = Light.of(amplitude, Optics(resolution=resolution)), np.fmax(amplitude, 0)
    closed = ndimage.grey_closing(np.pad(known, 2 * reach), 2 * reach + 1)
    np.testing.assert_array_equal(light.amplitude, known)
    np.testing.assert_array_equal(light.beside, ndimage.maximum_filter(known, reach // 2 * 2 + 1))
    np.testing.assert_array_equal(light.envelope, closed[(slice(2 * reach, -2 * reach),) * 2])


@pytest.mark.parametrize("name", ["auto", "herraez", "least-squares"])
@pytest.mark.parametrize(("beam", "resolution"), [(True, 1), (True, 7.4), (False, 1.5)])
def test_strips_and_threads_change_nothing(name, beam, resolution, rng, monkeypatch):
    field = (1.5 * beam + speckle_field(rng, (203, 117), 7)).astype(np.complex64)
    field[60:70, 30:50] = np.nan
    amplitude, phase = polar(field)

    def judged():
        light = Light.of(amplitude, Optics(0.02, resolution))
        joins = joins_in(light, phase) if beam else None
        unwrapped = UNWRAPPERS[name](phase, joins=joins)
        evidence = Evidence(light, joins, None, (field, np.array([1, 1, 1.5, 2], "f4")))
        return unwrapped, confidence_map(phase, unwrapped, 0 * phase, evidence)

    whole = judged()
    assert 0 < (whole[1] > 0.5).mean() < 1
    monkeypatch.setattr(strips, "_STRIP_PIXELS", 1)
    with sharing(3):
        np.testing.assert_array_equal(judged(), whole)
