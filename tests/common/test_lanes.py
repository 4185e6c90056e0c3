import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, ndimage

from fringeline.common import lanes
from fringeline.common.angles import phasor
from fringeline.common.compiled import inner_loop
from fringeline.common.lane_fft import plan_fft, transform
from fringeline.common.lane_math import log
from fringeline.common.lanes import WIDTH, read, write
from fringeline.common.parallel import sharing
from fringeline.common.smoothing import blurred, local_mean
from fringeline.engine.channels_last import from_channels_last, to_channels_last

shapes = st.tuples(st.integers(1, 40), st.integers(1, 70))


@inner_loop
def logarithms(image, out):
    for y in range(len(image)):
        for x in range(0, image.shape[1], WIDTH):
            write(out, (y, x), log(read(image, (y, x), 1)))


@given(shapes)
def test_a_row_s_last_lanes_touch_nothing_beyond_it(shape):
    image = 10 ** np.random.default_rng(shape).uniform(-30, 30, shape).astype(np.float32)
    canvas = np.full((shape[0], shape[1] + WIDTH), 7, np.float32)
    logarithms(image, canvas[:, : shape[1]])
    np.testing.assert_allclose(canvas[:, : shape[1]], np.log(image), rtol=1e-6, atol=1e-6)
    assert (canvas[:, shape[1] :] == 7).all()


@given(st.integers(1, 3000))
def test_the_transform_is_scipy_s_at_every_fast_length(least):
    length = fft.next_fast_len(least, real=True)
    lines, plan = lanes.empty(length, 2, WIDTH), plan_fft(length)
    lines[:] = np.random.default_rng(least).standard_normal(lines.shape)
    expected = fft.fft(lines[:, 0] + 1j * lines[:, 1].astype(float), axis=0)
    transform(lines, plan)
    found = (lines[:, 0] + 1j * lines[:, 1])[plan.places]
    np.testing.assert_allclose(found, expected, atol=3e-6 * length**0.5)


def test_a_length_with_a_large_prime_factor_is_refused():
    with pytest.raises(ValueError, match="prime factor"):
        plan_fft(14)


@given(shapes, st.lists(st.integers(1, 9), min_size=1, max_size=3), st.floats(0.3, 12))
def test_means_and_blurs_are_scipy_s(shape, spacings, sigma):
    expected = image = np.random.default_rng(shape).standard_normal(shape, np.float32)
    for spacing in spacings:
        taps = np.zeros((2 * spacing + 1,) * 2)
        taps[::spacing, ::spacing] = 1 / 9
        expected = ndimage.correlate(expected, taps, mode="nearest")
    np.testing.assert_allclose(local_mean(image, *spacings), expected, atol=1e-5)
    blur = ndimage.gaussian_filter(image, sigma)
    np.testing.assert_allclose(blurred(image, sigma), blur, atol=1e-5)


def test_means_have_no_seam_between_threads(rng):
    image, results = rng.standard_normal((701, 603), np.float32), []
    for threads in (1, 5):
        with sharing(threads):
            results.append(local_mean(image, 1, 3, 7))
    np.testing.assert_array_equal(*results)


def test_phasors_are_right_at_every_angle():
    angles = np.linspace(-np.pi, np.pi, 100_001, dtype=np.float32)
    np.testing.assert_allclose(phasor(angles), np.exp(1j * angles.astype(float)), atol=1e-6)


@given(shapes, st.integers(1, 20))
def test_planes_are_rounded_to_bf16_as_torch_does(shape, pairs):
    planes = np.random.default_rng(shape).standard_normal((2 * pairs, *shape), np.float32)
    to_channels_last(planes, halves := np.empty((*shape, 2 * pairs), np.int16))
    expected = torch.from_numpy(planes).bfloat16()
    np.testing.assert_array_equal(halves, expected.view(torch.int16).permute(1, 2, 0))
    np.testing.assert_array_equal(from_channels_last(halves), expected.float())
