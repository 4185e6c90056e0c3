"""Scan patterns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from moving_scans import Sample, psnr

from fringeline import Frame, FringelineError, Pipeline, Stamp
from fringeline.preprocess.oct.scan_pattern import Sweep

COLUMNS = np.arange(256)
RAW = {"denoise": "none", "stripes": "none", "notch": "none"}


@pytest.fixture(scope="module")
def sample():
    return Sample(np.random.default_rng(3))


def swinging(count, duty, lag=0):
    """Return where a sine has got to at each A-scan, in even columns."""
    times = (np.arange(count) + 0.5 - lag) / count - 0.5
    return (np.sin(np.pi * duty * times) / np.sin(np.pi * duty / 2) + 1) / 2 * count - 0.5


@given(st.integers(40, 300), st.floats(0.1, 1), st.floats(-4, 4))
def test_a_swinging_mirrors_own_places_come_out_even(count, duty, lag):
    places = Sweep(count, lag, duty).even(swinging(count, duty, lag)[None].astype("f4"))[0]
    assert np.isfinite(places[6:-6]).all()
    assert np.nanmax(abs(places - np.arange(count))) < 0.75


def test_a_resonant_scan_scores_as_a_linear_one(sample):
    swung = Pipeline("oct", scan_shape="sinusoidal")(sample.scan(columns=swinging(256, 1)))
    linear, truth = Pipeline("oct")(sample.scan()), sample.truth()
    assert psnr(swung["denoised"], truth) > psnr(linear["denoised"], truth) - 0.5


@pytest.mark.parametrize(("lag", "shape"), [(5.3, "linear"), (-2.6, "sinusoidal")])
def test_return_sweeps_are_flipped_and_their_lag_is_found(lag, shape, sample):
    forward = COLUMNS - lag if shape == "linear" else swinging(256, 1, lag)
    # A structure that runs askew moves a column with each B-scan, and frame 4 is lost.
    scans = [sample.fresh((0, n), 255 - forward if n % 2 else forward) for n in range(8)]
    frames = [Frame(10 ** (scan / 20), Stamp("a", n)) for n, scan in enumerate(scans) if n != 4]
    first, *_, last = Pipeline("oct", bidirectional=True, scan_shape=shape, **RAW).map(frames)
    assert (first.flags, last.flags) == ({"lag_unknown"}, set())
    assert last.info["scan_lag"] == pytest.approx(lag, abs=0.3)
    scores = [psnr(20 * np.log10(last["bscan"]), np.roll(sample.truth(), n, 1)) for n in (4, 7, 10)]
    assert np.argmax(scores) == 1


@pytest.mark.parametrize("grooves", [0, 0.8])
def test_level_layers_or_even_grooves_show_no_lag_and_say_so(grooves, rng):
    flat = Sample(rng, lumps=0)
    flat.amplitude *= 1 + grooves * np.sin(flat.x * 2 * np.pi / 32)
    results = list(Pipeline("oct", bidirectional=True, **RAW).map(flat.fresh() for _ in range(6)))
    assert [(r.flags, r.info["scan_lag"]) for r in results] == [({"lag_unknown"}, 0)] * 6


def test_flyback_is_cut_before_a_sweep_is_flipped_and_no_value_is_altered(sample):
    scan, chosen = sample.scan(), {"flyback": (10, 6), "bidirectional": True, "scan_lag": 2}
    there, back = Pipeline("oct", **chosen, background=0 * scan).map([scan, scan])
    np.testing.assert_array_equal(there["bscan"][:, :-2], scan[:, 12:-6])
    np.testing.assert_array_equal(back["bscan"][:, 2:], scan[:, 12:-6][:, ::-1])
    assert np.isnan(there["denoised"][:, -2:]).all()
    with pytest.raises(FringelineError, match="leaves none of 16"):
        Pipeline("oct", **chosen)(scan[:, :16])
