"""A change of settings or a refused frame costs a stream only what no longer holds."""

import json

import numpy as np
import pytest
from support import bump

import fringeline
from fringeline import Frame, FringelineError, Pipeline, Stamp
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate.holograms import hologram

SHAPE = (256, 256)
FLAT = np.full((200, 200), 0.5, np.float32)


def rise(result):
    """Of the phase, over the middle half of the columns."""
    row = result["unwrapped"][len(result["unwrapped"]) // 8]
    return np.polyfit(np.arange(len(row))[8:-8] / len(row), row[8:-8], 1)[0]


@pytest.mark.parametrize("radii", [(0.08,), (0.05, 0.1, None)])
def test_another_sideband_radius_keeps_the_carrier_and_so_a_real_tilt(radii):
    pipeline = Pipeline("holo", denoise="none")
    carrier = pipeline(hologram(np.zeros(SHAPE))).info["carrier"]
    tilted = hologram(np.broadcast_to(1.8 * np.arange(256) / 256, SHAPE))
    assert rise(pipeline(tilted)) == pytest.approx(1.8, abs=0.05)
    for radius in radii:
        pipeline.configure(sideband_radius=radius)
        for result in (pipeline(tilted), pipeline(tilted)):
            assert rise(result) == pytest.approx(1.8, abs=0.05)
            assert (result.info["carrier"], result.flags) == (carrier, set())
            assert result.info["sideband_radius"] == (radius or result.info["sideband_radius"])


@pytest.mark.parametrize("refused", [FLAT[:20], 400 * FLAT, np.zeros((4, 4, 4))])
@pytest.mark.parametrize("pix2pix", [False, True])
def test_a_refused_frame_leaves_the_reference(refused, pix2pix):
    dosimeter = {"unwrap": "pix2pix", "speckle_sigma": 5}
    pipeline = Pipeline("phase", reference="first", **dosimeter if pix2pix else {"denoise": "none"})
    pipeline(FLAT)
    with pytest.raises(FringelineError):
        pipeline(refused if pix2pix else 400 * refused)
    result = pipeline(FLAT + 1)
    assert result["wrapped"].mean() == pytest.approx(1, abs=1e-5)
    assert not result.flags & {"size_changed", "reference_taken"}


@pytest.mark.parametrize("mode", ["phase", "holo"])
def test_reference_none_lets_go_of_a_taken_reference(mode):
    phase = bump(SHAPE, 2)
    frame, pipeline = hologram(phase) if mode == "holo" else phase, Pipeline(mode, denoise="none")
    before = pipeline(frame)["unwrapped"]
    pipeline.take_reference()
    assert np.ptp(pipeline(frame)["unwrapped"]) < 0.01
    pipeline.configure(unwrap="herraez")
    assert np.ptp(pipeline(frame)["unwrapped"]) < 0.01
    pipeline.configure(reference="none")
    np.testing.assert_allclose(pipeline(frame)["unwrapped"], before, atol=1e-4)


def test_files_are_read_when_they_are_named_and_only_then(tmp_path):
    path, (frame,) = tmp_path / "c.json", simulated_frames("spectra", (64, 128), 1)
    path.write_text(json.dumps({"dispersion": [n**2 / 900 for n in range(128)]}))
    pipeline = Pipeline("spectra", calibration=path, denoise="none", dispersion_sign=1)
    before = pipeline(frame)["bscan"]
    path.write_text(json.dumps({"dispersion": [0] * 128}))
    pipeline.configure(pixel_um=2, depth_um=3, notch="none")
    np.testing.assert_array_equal(pipeline(frame)["bscan"], before)
    pipeline.configure(calibration=path)
    assert np.abs(pipeline(frame)["bscan"] - before).max() > 1


def test_stamped_frames_of_two_cameras_each_keep_their_own_reference():
    pipeline = Pipeline("phase", denoise="none", reference="first")
    frames = [Frame(FLAT * n * k, Stamp(str(k), n)) for n in range(1, 4) for k in (1, -2)]
    results = [pipeline(frame) for frame in frames]
    # Until the first camera comes back, the second is taken for a further run of it.
    means = [result["unwrapped"].mean() for result in results]
    assert means == pytest.approx([0, -1.5, 0.5, -1, 1, -2], abs=1e-5)
    assert [n for n, result in enumerate(results) if "reference_taken" in result.flags] == [0, 3]


@pytest.mark.parametrize("mode", ["phase", "holo"])
def test_unwrap_none_stops_at_the_denoised_phase(mode):
    (frame,) = simulated_frames(mode, (128, 128), 1)
    whole, short = Pipeline(mode)(frame), Pipeline(mode, unwrap="none")(frame)
    assert whole.keys() - short.keys() == {"unwrapped", "confidence"}
    np.testing.assert_array_equal(short["denoised"], whole["denoised"])


def test_dir_lists_the_public_names_and_each_is_documented():
    assert {"Pipeline", "Stamp", "Sender"} < set(dir(fringeline))
    assert [name for name in dir(fringeline) if not getattr(fringeline, name).__doc__] == []
