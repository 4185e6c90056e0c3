import numpy as np
import pytest
from support import real_frame, wrong_pixels

from fringeline import Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate.fields import grid, speckle_field
from fringeline.unwrap.confidence import confidence_map
from fringeline.unwrap.light import Light, Optics


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "sincos", "none"])
def test_on_tissue_paper_the_trusted_gaps_between_fibres_are_level(denoise):
    background = real_frame("holo/tissue_paper_oa_background.tif")
    pipeline = Pipeline("holo", denoise=denoise, background=background)
    result = pipeline(real_frame("holo/tissue_paper_oa.tif"))
    trusted = result["unwrapped"][result["confidence"] > 0.5]
    assert trusted.size > 5_000
    assert np.mean(np.abs(trusted - np.median(trusted)) > np.pi) < 0.03


@pytest.mark.parametrize(("gap", "trusted"), [(4, False), (60, True)])
def test_a_narrow_gap_between_cuts_does_not_carry_trust(gap, trusted):
    y, x = np.mgrid[:150, :200]
    width = np.where(np.abs(y - 75) < gap / 2 + 3, 3, 1e-3)  # a turn is climbed only in the gap
    unwrapped = (np.pi * np.tanh((x - 130.5) / width)).astype(np.float32)
    confidence = confidence_map(wrap(unwrapped), unwrapped, 0 * unwrapped)
    assert confidence[:, :115].min() > 0.9
    assert ((confidence[:, 145:] > 0.5) == trusted).all()


def test_on_tissue_paper_what_is_trusted_does_not_change_with_a_little_noise(rng):
    frame = real_frame("holo/tissue_paper_oa.tif")
    pipeline = Pipeline("holo")
    one, other = pipeline(frame), pipeline(frame + rng.normal(0, 3, frame.shape))
    trusted = one["confidence"] > 0.5
    assert 0.02 < trusted.mean() < 0.5
    assert wrong_pixels(one["unwrapped"], other["unwrapped"]) > 0.2 * trusted.size
    assert (
        wrong_pixels(one["unwrapped"][trusted], other["unwrapped"][trusted]) < 0.05 * trusted.sum()
    )


@pytest.mark.parametrize("width", [12, 24])
def test_a_narrow_sample_in_pure_noise_stays_trusted(width, rng):
    y, x = grid((256, 256))
    off_ring = np.abs(np.hypot(y, x) - 90) - width / 2
    phase = np.where(off_ring < 0, wrap(0.2 * x + 0.1 * y), rng.uniform(-np.pi, np.pi, (256, 256)))
    inside = off_ring < -4  # doubt reaches 3 px into the sample
    assert (Pipeline("phase")(phase)["confidence"][inside] > 0.5).mean() > 0.9


@pytest.mark.parametrize("noise", [0.2, 0.45, 0.6])
@pytest.mark.parametrize("speckle", [False, True])
def test_the_dips_that_noise_makes_in_a_dim_beam_are_no_speckle(noise, speckle, rng):
    field, grainy = (speckle_field(rng, (200, 200), 2) / 2**0.5 for _ in range(2))
    amplitude = np.abs((field if speckle else 1) + noise * grainy)
    assert Light.of(amplitude, Optics(noise, 2)).is_speckle == speckle
