import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, ndimage
from support import bump, real_frame

from fringeline.preprocess.holography.carrier import choose_sideband
from fringeline.preprocess.holography.demodulate import Demodulator
from fringeline.preprocess.holography.lock import search
from fringeline.simulate.fields import frequency_radius, smooth_field, speckle_field
from fringeline.simulate.holograms import hologram


def measure_sideband(frame):
    found = search(frame)
    return found and found.sideband


angles = st.sampled_from([0, 45, 90, 135]) | st.floats(0, 360)


@given(st.integers(180, 330), st.integers(180, 330), st.floats(2.5, 30), angles)
def test_carrier_is_found_to_a_tenth_of_a_bin(rows, columns, period, degrees):
    true = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))]) / period
    beam = bump((rows, columns), 1, 0.6)
    frame = beam * hologram(np.ones_like(beam), true, 0.4, np.random.default_rng(0), 0.05)
    found = np.array(measure_sideband(frame).carrier)
    assert min(np.abs((found - s * true) * frame.shape).max() for s in (1, -1)) < 0.1


@pytest.mark.parametrize("degrees", range(0, 360, 45))
def test_the_sideband_rule_is_steady_around_axes_and_diagonals(degrees):
    chosen = [
        choose_sideband((np.sin(a), np.cos(a))) for a in np.radians([degrees - 15, degrees + 15])
    ]
    assert np.dot(*chosen) > 0.8


@pytest.mark.parametrize(
    ("name", "carrier", "tolerance"),
    [
        ("hologram_cell.npz", (-0.203, -0.121), 0.002),
        ("hologram_cell_curved_bg.jpg", (-0.197, -0.118), 0.002),
        ("RBC.jpg", (-0.171, -0.160), 0.002),
        ("star-target.png", (-0.293, 0.286), 0.002),
        ("holonotele_fly-resize.png", (-0.25, -0.23), 0.04),  # one bin of a band 0.1 wide
        ("paramecium_oa_oof.tif", (-0.255, 0.331), 0.002),
        ("tissue_paper_oa.tif", (-0.358, 0.355), 0.002),
        ("tissue_paper_oa_background.tif", (-0.358, 0.355), 0.003),
        ("Image197.jpg", (0, 0.0375), 0.002),
    ],
)
def test_real_holograms_give_their_carrier_and_none_when_blocked(name, carrier, tolerance, rng):
    frame = real_frame(f"holo/{name}").astype(np.float32)
    assert measure_sideband(frame).carrier == pytest.approx(choose_sideband(carrier), abs=tolerance)
    zero_order = frequency_radius(frame.shape) < 0.4 * np.hypot(*carrier)
    blocked = fft.ifft2(fft.fft2(frame) * zero_order).real + rng.normal(size=frame.shape)
    assert measure_sideband(blocked.astype(np.float32)) is None


@pytest.mark.parametrize("shape", [(16, 16), (33, 90), (200, 210), (512, 512)])
def test_noise_beams_and_edges_are_not_fringes(shape, rng):
    edge = np.zeros(shape)
    edge[:, shape[1] // 3 :] = 100
    for scene in (0, bump(shape, 100, 0.2), edge):
        assert measure_sideband((scene + rng.normal(10, 2, shape)).astype(np.float32)) is None


def test_a_diffuse_object_is_centred_and_its_whole_band_kept(rng):
    field = speckle_field(rng, (400, 400), grain_px=0.5 / 0.15)
    frame = hologram(np.angle(field), (0.25, 0.27), 0.1 * np.abs(field), rng, 0.01)
    found = measure_sideband(frame)
    assert found.carrier == pytest.approx((0.25, 0.27), abs=0.02)
    assert found.radius >= 0.15


@pytest.mark.parametrize("shape", [(1021, 1031), (1023, 997)])
def test_awkward_sizes_are_transformed_at_fast_ones(shape):
    frame = hologram(np.zeros(shape, np.float32))
    demodulator = Demodulator(shape, measure_sideband(frame))
    band = demodulator.plan.aperture.shape
    for length, pitch, kept, side in zip(
        band, demodulator.pitch, demodulator.shape, shape, strict=True
    ):
        assert all(fft.next_fast_len(n) == n for n in (length, round(length * pitch)))
        assert kept * pitch == pytest.approx(side, abs=pitch / 2)


@pytest.mark.parametrize(("height", "period"), [(1, 32), (1, 64), (2.4, 50), (3, 64)])
def test_a_grating_that_fills_the_frame_gains_no_tilt(height, period):
    phase = np.tile(height * np.sin(2 * np.pi * np.arange(512) / period + 1), (512, 1))
    found = measure_sideband(hologram(phase.astype(np.float32), (0.2, 0.25))).carrier
    assert found == pytest.approx((0.2, 0.25), abs=0.1 / 512)


@pytest.mark.parametrize(
    ("edges", "height", "texture"),
    [([256], 1.5, 0), ([171, 342], 1, 0), ([171, 342], 2, 0), ([230], 3, 0.25), ([300], 3, 0.25)],
)
def test_steps_and_a_half_covered_field_gain_no_tilt(edges, height, texture, rng):
    rough = 1 + texture * smooth_field(rng, (512, 512), 8)
    phase = ndimage.gaussian_filter(height * np.digitize(np.arange(512), edges) * rough, 4)
    found = measure_sideband(hologram(phase.astype(np.float32), (0.13, 0.21))).carrier
    assert found == pytest.approx((0.13, 0.21), abs=0.05 / 512)
