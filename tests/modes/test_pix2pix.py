import numpy as np
import pytest
from support import bump, rms

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate import dosimeter


def pix2pix(sigma=4.5, **settings):
    return Pipeline("phase", unwrap="pix2pix", speckle_sigma=sigma, **settings)


@pytest.mark.parametrize(("sigma", "limit"), [(4.5, 0.09), (20, 0.153)])
def test_unseen_dosimeter_frames_come_back_unflagged(sigma, limit):
    pipeline, errors = pix2pix(sigma), []
    for wrapped, _, clean in (dosimeter.unseen_frame(index, sigma) for index in range(6)):
        result = pipeline(wrapped)
        assert result.flags == set()
        assert result["confidence"].mean() > 0.9
        errors.append(rms(result["unwrapped"] - clean))
    assert np.mean(errors) < limit


@pytest.mark.parametrize("peak", [0.7, 1.5, 3])
def test_the_amplitude_is_measured_not_made_up(peak):
    found = [pix2pix()(dosimeter.unseen_frame(n, 4.5, peak=peak)[0])["unwrapped"] for n in range(3)]
    assert np.abs(found).max((1, 2)).mean() == pytest.approx(peak, rel=0.1)


def test_frames_of_another_kind_are_flagged(rng):
    for frame in (
        wrap(bump((512, 512), 40, 0.3)),
        rng.uniform(-3.14, 3.14, (300, 411)),
        np.zeros((512, 512)),
    ):
        result = pix2pix()(frame)
        assert result.flags == {"unexplained"}
        assert result["confidence"].max() < 0.4


def test_missing_pixels_stay_missing_and_back_ends_agree():
    wrapped = dosimeter.unseen_frame(0, 4.5)[0]
    wrapped[100:130, 300:340] = np.nan
    one, other = (pix2pix(backend=name)(wrapped)["unwrapped"] for name in ("cpu", "torch"))
    np.testing.assert_array_equal(np.isnan(one), np.isnan(wrapped))
    np.testing.assert_allclose(one, other, atol=0.05)


def test_sigma_is_required_and_bounded():
    for sigma in (None, 50):
        with pytest.raises(FringelineError, match="speckle_sigma"):
            pix2pix(sigma)
