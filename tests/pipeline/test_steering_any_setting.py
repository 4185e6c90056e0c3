"""A setting that is changed in mid-stream gives what it would have given from the start."""

import numpy as np
import pytest

from fringeline import Pipeline
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate import plate

OPTICS = {"wavelength_nm": plate.WAVELENGTH_NM, "pixel_um": plate.PIXEL_UM, "denoise": "none"}


@pytest.mark.parametrize(
    ("mode", "change"),
    [
        ("oct", {"flyback": (10, 10)}),
        ("oct", {"scan_shape": "sinusoidal"}),
        ("spectra", {"flyback": (0, 30)}),
        ("spectra", {"depth_range": (20, 100)}),
        ("spectra", {"zero_padding": 2}),
    ],
)
def test_a_scan_on_a_new_grid_is_cleaned_as_in_a_new_stream(mode, change):
    frames, running = simulated_frames(mode, (160, 256), 3), Pipeline(mode, denoise="none")
    first = running(frames[0])
    for changes, wanted in (
        (change, Pipeline(mode, denoise="none", **change)(frames[0])),
        ({name: getattr(Pipeline(mode, denoise="none").settings, name) for name in change}, first),
    ):
        running(frames[1])
        running.configure(**changes)
        np.testing.assert_allclose(running(frames[0])["cleaned"], wanted["cleaned"], atol=1e-3)


def middle(result):
    """Returns where the plate's light lies in the picture."""
    return np.argwhere(result["amplitude"] > 0.3 * np.percentile(result["amplitude"], 99)).mean(0)


@pytest.mark.parametrize("how", ["by hand", "by a search", "new carrier"])
def test_a_fresnel_picture_is_framed_as_in_a_new_run(how):
    frames, sharp = plate.deformation((512, 512), 8), -plate.DISTANCE_UM
    wanted = middle(Pipeline("holo", refocus_um=sharp, **OPTICS)(frames[0]))
    start = sharp if how == "new carrier" else sharp / 5
    pipeline = Pipeline("holo", refocus_um=start, reference="first", **OPTICS)
    before = pipeline(frames[0]).info["carrier"]
    if how == "by hand":
        pipeline.configure(refocus_um=sharp)
    else:
        pipeline.command("find_focus" if how == "by a search" else "find_carrier")
    result = pipeline(frames[3])
    assert (result.info["carrier"] != before) == (how == "new carrier")
    assert middle(result) == pytest.approx(wanted, abs=2)


@pytest.mark.parametrize(
    ("box", "flagged"),
    [([30, 30, 90, 90], True), ([-2, 5, 20, 20], False), ([0, 0, 999, 999], False)],
)
def test_a_region_that_is_mostly_off_the_frame_is_flagged(box, flagged):
    result = Pipeline("phase", denoise="none", regions={"a": {"box": box}})(np.ones((40, 40)))
    assert ("region_doubtful" in result.flags) == flagged


def test_a_shadow_during_a_change_of_focus_does_not_move_the_picture(rng):
    rough, chosen = plate.RoughPlate(rng, (512, 512)), {"reference": "first", **OPTICS}
    lit = rough.hologram(np.zeros((rough.side,) * 2))
    # An imaginary movement dims the light.
    shaded = rough.hologram(np.where(np.arange(rough.side) < rough.side // 10, 300j, 0))
    pipeline = Pipeline("holo", refocus_um=-plate.DISTANCE_UM, **chosen)
    before = middle(pipeline(lit))
    pipeline.configure(focus_range_um=(-1e6, -1e5))
    pipeline(shaded)
    assert middle(pipeline(lit)) == pytest.approx(before, abs=0.5)


def test_a_set_that_a_change_drops_leaves_a_gap_in_a_volume_of_plain_arrays():
    pipeline, slices = Pipeline("oct", denoise="none", repeats=3, bscans_per_volume=4), {}
    for number, frame in enumerate(simulated_frames("oct", (64, 80), 1) * 15):
        if number == 7:
            pipeline.configure(stripes="none")
        if result := pipeline(frame):
            slices[number] = result.info["volume"]["slice"]
    assert slices == {2: 0, 5: 1, 11: 3, 14: 0}
