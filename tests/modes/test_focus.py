"""Refocusing at any distance, and finding that distance."""

import numpy as np
import pytest
from lensless import WAVELENGTH_UM, Plate, record, specimen, through_lens
from scipy import ndimage
from support import real_frame, rms

from fringeline import FringelineError, Pipeline
from fringeline.preprocess.holography.fresnel import fresnel, fresnel_pitch

OPTICS = {"wavelength_nm": 1000 * WAVELENGTH_UM, "pixel_um": 1.0}
QUICK = {"denoise": "none", "unwrap": "none"}
DEPTH_UM = 1 / (WAVELENGTH_UM * 0.09**2)  # of focus: the wavelength over the aperture squared


def bulge(height):
    return lambda y, x: height * np.exp(-(y * y + x * x) / 0.06)


@pytest.mark.parametrize("distance", [9e4, -4e4])
@pytest.mark.parametrize("shape", [(32, 45), (37, 26)])
def test_the_fresnel_transform_is_the_diffraction_integral(distance, shape, rng):
    field, pitch = rng.normal(size=shape) + 1j * rng.normal(size=shape), (20.0, 15.0)
    got, after = fresnel(field, distance, 0.5, pitch), fresnel_pitch(shape, distance, 0.5, pitch)
    down, across = (
        np.exp(1j * np.pi * np.subtract.outer(there, here) ** 2 / (0.5 * distance))
        for n, m, p, q in zip(shape, got.shape, pitch, after, strict=True)
        for here, there in [((np.arange(n) - n // 2) * p, (np.arange(m) - m // 2) * q)]
    )
    wanted = down @ field @ across.T / (1j * np.sign(distance) * got.size**0.5)
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bulge_on_a_rough_plate_far_away_has_its_height_and_its_place(sign, rng):
    plate = Plate(rng, side=768)
    chosen = {"refocus_um": -sign * plate.distance_um, "sign": sign, "reference": "first"}
    pipeline = Pipeline("holo", **plate.optics, **chosen)
    y, x = plate.places(pipeline(record(rng, plate.field())))
    shape = lambda y, x: bulge(15)(y - 0.1, x + 0.05)  # noqa: E731
    result = pipeline(record(rng, plate.field(shape)))
    assert result.info["pixel_um"] == pytest.approx([WAVELENGTH_UM * 6e5 / (768 * 5)] * 2, 0.01)
    on, trusted = np.maximum(abs(y), abs(x)), result["confidence"] > 0.5
    assert trusted[on < 0.45].mean() > 0.98
    assert not trusted[on > 0.55].any()
    error = sign * result["unwrapped"] - shape(y, x)
    error -= np.median(error[on < 0.45])
    assert abs(error[np.hypot(y - 0.1, x + 0.05) < 0.04].mean()) < 0.03 * 15
    assert rms(error[trusted & (on < 0.45)]) < 0.12


def test_a_fresnel_picture_keeps_its_place_when_part_of_the_object_goes_dark(rng):
    plate = Plate(rng)
    pipeline = Pipeline("holo", **plate.optics, refocus_um=-plate.distance_um, reference="first")
    y, x = plate.places(first := pipeline(record(rng, plate.field())))
    plate.surface = plate.surface * (plate.at > 0)
    result = pipeline(record(rng, plate.field(lambda y, x: 1 + 0 * x)))
    assert "carrier_moved" in result.flags
    assert result.grid == first.grid
    lit = (abs(y) < 0.45) & (x > 0.05) & (x < 0.45)
    assert np.mean(result["confidence"][lit] > 0.5) > 0.95
    assert result["unwrapped"][lit].std() < 0.1


@pytest.mark.parametrize(
    ("name", "wavelength", "pixel", "distance"),
    [("die", 632.8, 6.8, 1.13e6), ("horse", 633, 5, 6e5)],
)
def test_real_lensless_holograms_give_their_distance(name, wavelength, pixel, distance):
    optics = {"wavelength_nm": wavelength, "pixel_um": pixel, **QUICK}
    frame = real_frame(f"fresnel/{name}.bmp")
    result = Pipeline("holo", refocus_um="auto", **optics)(frame)
    assert abs(result.info["refocus_um"]) == pytest.approx(distance, rel=0.05)
    blurred = Pipeline("holo", refocus_um=result.info["refocus_um"] / 1.5, **optics)(frame)
    steepest = [
        np.percentile(ndimage.gaussian_gradient_magnitude(each["amplitude"], 3), 99.5)
        for each in (result, blurred)
    ]
    assert steepest[0] > 1.4 * steepest[1]


@pytest.mark.parametrize("kind", ["absorbing", "clear", "rough"])
@pytest.mark.parametrize("depths", [-9.3, 0, 3.6])
def test_autofocus_comes_within_half_a_depth_of_focus(kind, depths, rng):
    frame = record(rng, through_lens(specimen(rng, kind, 320), depths * DEPTH_UM, 1))
    result = Pipeline("holo", refocus_um="auto", **OPTICS, **QUICK)(frame)
    assert not result.flags
    assert result.info["refocus_um"] / DEPTH_UM == pytest.approx(-depths, abs=0.5)


@pytest.mark.parametrize("rough", [0, 1])
def test_a_scene_without_features_says_that_it_has_no_focus(rough, rng):
    field = (0.6 + 2 * rough) * np.exp(rough * 7j * rng.random((400, 400)))
    frame = record(rng, through_lens(field, 0, 1))
    result = Pipeline("holo", refocus_um="auto", **OPTICS, **QUICK)(frame)
    assert (result.flags, result.info["refocus_um"]) == ({"focus_unknown"}, 0)


@pytest.mark.parametrize("depths", [-5, 4])
def test_a_smooth_cell_is_focused_on_and_not_the_spot_that_it_makes_as_a_lens(depths, rng):
    y, x = np.indices((480, 480)) - 240
    cell = 0.6 * np.exp(3j * np.clip(1 - (y * y + x * x) / 40**2, 0, None) ** 1.5)
    frame = record(rng, through_lens(cell, depths * DEPTH_UM, 1))
    result = Pipeline("holo", refocus_um="auto", **OPTICS, **QUICK)(frame)
    assert result.info["refocus_um"] / DEPTH_UM == pytest.approx(-depths, abs=0.5)


def test_following_says_so_until_it_has_caught_up_with_a_jump(rng):
    sample = specimen(rng, "clear", 256)
    frames = [record(rng, through_lens(sample, k * DEPTH_UM, 1)) for k in (1, 5)]
    pipeline = Pipeline("holo", refocus_um="follow", **OPTICS, **QUICK)
    results = list(pipeline.map([frames[0]] * 4 + [frames[1]] * 30))[4:]
    behind = [abs(result.info["refocus_um"] / DEPTH_UM + 5) > 1 for result in results]
    assert (behind[0], behind[-1]) == (True, False)
    assert all("focus_unknown" in r.flags for r, off in zip(results, behind, strict=True) if off)
    assert not results[-1].flags


def test_an_object_has_the_same_place_in_each_runs_fresnel_picture(rng):
    places = []
    for _ in range(5):
        plate = Plate(rng)
        pipeline = Pipeline("holo", **plate.optics, refocus_um=-plate.distance_um, **QUICK)
        places.append([axis[0, 0] for axis in plate.places(pipeline(record(rng, plate.field())))])
    assert np.ptp(places, axis=0).max() < 0.04  # of its width of 67 px


def test_a_sample_in_a_beam_keeps_its_grid_somewhat_past_the_critical_distance(rng):
    y, x = np.indices((640, 640)) - 320
    field = through_lens(0.6 * np.exp(2j * np.exp(-(y * y + x * x) / 200)), 2000, 1)
    result = Pipeline("holo", refocus_um=-2000, **OPTICS)(record(rng, field[128:-128, 128:-128]))
    assert 256 * result.info["pitch_px"][0] / WAVELENGTH_UM < 2000
    assert np.ptp(result["unwrapped"][8:-8, 8:-8]) == pytest.approx(2, abs=0.2)


def test_a_range_picks_one_of_two_layers(rng):
    far, near = 1 - 0.9 * ndimage.maximum_filter(rng.random((2, 500, 500)) < 1e-4, (1, 25, 25))
    behind = through_lens(far, 6 * DEPTH_UM, 1, 1) * near[:400, :400]
    frame = record(rng, through_lens(0.6 * behind, 2 * DEPTH_UM, 1))
    for layer in (-8, -2):
        span = np.multiply([layer - 2, layer + 2], DEPTH_UM).tolist()
        pipeline = Pipeline("holo", refocus_um="auto", focus_range_um=span, **OPTICS, **QUICK)
        assert pipeline(frame).info["refocus_um"] / DEPTH_UM == pytest.approx(layer, abs=0.5)


def test_a_found_focus_is_held_until_the_command_or_a_new_distance(rng):
    sample, pipeline = specimen(rng, "clear", 256), Pipeline("holo", **OPTICS, **QUICK)

    def focus(depths):
        frame = record(rng, through_lens(sample, depths * DEPTH_UM, 1))
        return round(pipeline(frame).info.get("refocus_um", 0) / DEPTH_UM)

    assert focus(3) == 0
    pipeline.find_focus()
    assert (focus(3), focus(6)) == (-3, -3)
    pipeline.configure(refocus_um="auto")
    assert (focus(6), focus(3)) == (-6, -6)
    pipeline.configure(refocus_um=0)
    assert focus(3) == 0
    with pytest.raises(FringelineError, match="wavelength_nm"):
        Pipeline("holo", **QUICK).find_focus()


@pytest.mark.parametrize("kind", ["absorbing", "clear", "rough"])
def test_follow_keeps_up_with_a_drifting_sample(kind, rng):
    sample, drift = specimen(rng, kind, 256), 2 + 3 * np.sin(np.arange(60) / 30)
    frames = [record(rng, through_lens(sample, depths * DEPTH_UM, 1)) for depths in drift]
    results = Pipeline("holo", refocus_um="follow", **OPTICS, **QUICK).map(frames)
    found = np.array([result.info["refocus_um"] for result in results]) / DEPTH_UM
    assert abs(found + drift).max() < 1
