"""Numbers in physical units, from regions of a hologram or a phase."""

import json

import numpy as np
import pytest
from lensless import Plate, record, through_lens
from PIL import Image
from support import inline, real_frame, rms

from fringeline import FringelineError, Pipeline, Recording
from fringeline.common.angles import wrap

Y, X = np.indices((256, 320))
CELL = 3.5 * np.clip(1 - ((Y - 130) / 40) ** 2 - ((X - 180) / 50) ** 2, 0, None) ** 1.5
REGIONS = {"cell": {"box": [115, 75, 130, 110]}, "glass": {"box": [20, 20, 70, 216]}}
OPTICS = {"wavelength_nm": 633, "pixel_um": 0.2}
MASS_PG = 0.633 / (2 * np.pi * 0.18) * CELL.sum() * 0.2**2


def hologram(rng, phase=CELL, photons=500):
    return record(rng, 0.6 * np.exp(1j * phase), photons=photons)


def test_a_cell_has_its_dry_mass_its_area_and_its_volume(rng):
    pipeline = Pipeline("holo", **OPTICS, regions=REGIONS, zero="glass", index_step=0.04)
    result = pipeline(hologram(rng, CELL + 2))
    numbers, inside = result.numbers, CELL[75:185, 115:245]
    nm = 633 / (2 * np.pi * 0.04)
    assert not result.flags
    assert numbers["cell.dry_mass_pg"] == pytest.approx(MASS_PG, rel=0.02)
    assert numbers["cell.volume_um3"] == pytest.approx(CELL.sum() * nm * 4e-5, rel=0.02)
    assert numbers["cell.area_um2"] == pytest.approx(130 * 110 * 0.04, rel=1e-4)
    assert numbers["cell.mean_nm"] == pytest.approx(inside.mean() * nm, rel=0.02)
    assert numbers["cell.rms_rad"] == pytest.approx(inside.std(), rel=0.02)
    assert numbers["cell.pv_rad"] == pytest.approx(3.5, abs=0.1)
    assert (numbers["cell.trusted"], round(numbers["glass.mean_rad"], 5)) == (1, 0)
    np.testing.assert_allclose(result["height_nm"], result["unwrapped"] * nm, rtol=1e-5)
    assert abs(wrap(result["unwrapped"] - result["denoised"])).max() < 1e-4


def test_dry_mass_holds_through_drift_and_vibration(rng):
    regions = REGIONS | {"glass": {"polygon": [(20, 20), (300, 20), (300, 60), (20, 236)]}}
    regions["glass"]["polygon"][3:] = (90, 60), (90, 236), (20, 236)
    pipeline = Pipeline("holo", **OPTICS, regions=regions, zero="glass", zero_tilt=True)
    upsets = ((0.3 * n + rng.normal(0, 2) + n * (X - 2 * Y) / 3000) for n in range(60))
    results = list(pipeline.map(hologram(rng, CELL + upset) for upset in upsets))
    assert [r.numbers["cell.dry_mass_pg"] for r in results] == pytest.approx([MASS_PG] * 60, 0.02)
    assert not any("turns_uncertain" in result.flags for result in results)


@pytest.mark.parametrize(
    ("chosen", "name", "nm"),
    [
        ({"geometry": "reflection"}, "height_nm", 500 / (4 * np.pi)),
        ({"geometry": "reflection", "incidence_deg": 60}, "height_nm", 500 / (2 * np.pi)),
        ({"index_step": -0.5}, "height_nm", -500 / np.pi),
        ({"geometry": "transmission"}, "path_nm", 500 / (2 * np.pi)),
    ],
)
def test_each_geometry_has_its_nanometres(chosen, name, nm):
    chosen = chosen | {"wavelength_nm": 500, "pixel_um": 1, "denoise": "none", "regions": REGIONS}
    result = Pipeline("phase", **chosen)(wrap(1 + 0 * CELL))
    assert set(result) & {"height_nm", "path_nm"} == {name}
    assert (result[name].mean(), result.numbers["cell.mean_nm"]) == pytest.approx((nm, nm), 1e-5)
    assert ("cell.dry_mass_pg" in result.numbers) == (chosen.get("geometry") != "reflection")


SIZES = {"small": {"box": [200, 100, 10, 10]}, "large": {"ellipse": [130, 60, 150, 150]}}
SIZES["thin"] = {"box": [110, 220, 180, 2]}


def honesty(results):
    """Return each region's stated uncertainty over the real scatter of its mean."""
    table = {key: np.array([r.numbers[key] for r in results]) for key in results[0].numbers}
    return [rms(table[f"{n}.uncertainty_rad"]) / table[f"{n}.mean_rad"].std() for n in SIZES]


def assert_honest(results):
    assert all(1 / 1.5 < ratio < 1.5 for ratio in honesty(results)), honesty(results)


@pytest.mark.parametrize("denoise", ["wpdnet-fast", "none"])
@pytest.mark.parametrize("zero", [{}, {"zero": "glass"}, {"zero": "glass", "zero_tilt": True}])
def test_a_means_uncertainty_is_its_scatter_in_a_hologram(zero, denoise, rng):
    pipeline = Pipeline("holo", regions=SIZES | REGIONS, denoise=denoise, **zero)
    assert_honest(list(pipeline.map(hologram(rng, CELL / 4, 20) for _ in range(60))))


def test_a_means_uncertainty_is_its_scatter_in_a_phase(rng):
    frames = (wrap(CELL + rng.normal(0, 0.4, CELL.shape)) for _ in range(60))
    assert_honest(list(Pipeline("phase", regions=SIZES).map(frames)))


@pytest.mark.parametrize("kept", [0.9, 0.99])
def test_a_means_uncertainty_is_its_scatter_between_speckle_fields(kept, rng):
    pipeline, results = Pipeline("holo", regions=SIZES, carrier=(0.23, 0.26)), []
    for _ in range(50):
        one, other = 2 * np.exp(2j * np.pi * rng.random((2, 320, 400)))
        pipeline.take_reference()
        pipeline(record(rng, through_lens(one, 0, 1, 0.07)))
        changed = kept * one + (1 - kept**2) ** 0.5 * other
        results.append(pipeline(record(rng, through_lens(changed, 0, 1, 0.07))))
    assert_honest(results)


def test_regions_lie_on_a_fresnel_pictures_own_pixels(rng):
    plate = Plate(rng)
    chosen = {"refocus_um": -plate.distance_um, "reference": "first", "geometry": "reflection"}
    pipeline = Pipeline("holo", **plate.optics, **chosen)
    y, x = plate.places(pipeline(record(rng, plate.field())))
    top, left = np.argwhere((y > 0.1) & (x > 0.1))[0].tolist()
    pipeline.configure(regions={"spot": {"box": [left, top, 12, 8]}})
    result = pipeline(record(rng, plate.field(lambda y, x: 2 * x + y)))
    wanted = (2 * x + y)[top : top + 8, left : left + 12].mean() * 632.8 / (4 * np.pi)
    assert result.numbers["spot.mean_nm"] == pytest.approx(wanted, abs=2)
    assert result.numbers["spot.area_um2"] == pytest.approx(96 * np.prod(result.info["pixel_um"]))


def test_what_cannot_be_measured_is_nan_and_flagged(rng):
    regions = REGIONS | {"off": {"box": [900, 0, 5, 5]}}
    pipeline = Pipeline("holo", **OPTICS, regions=regions, zero="glass")
    result = pipeline(hologram(rng))
    assert (result.flags, result.numbers["off.trusted"]) == ({"region_doubtful"}, 0)
    assert np.isnan(result.numbers["off.mean_rad"])
    blocked = pipeline(rng.poisson(500, X.shape))
    assert blocked.numbers.keys() == result.numbers.keys()
    assert np.isnan(list(blocked.numbers.values())).all()
    shadowed = pipeline(record(rng, 0.6 * (X > 105) * np.exp(1j * CELL)))
    assert "zero_lost" in shadowed.flags
    assert np.isnan([shadowed.numbers[f"cell.{n}"] for n in ("mean_nm", "dry_mass_pg")]).all()


@pytest.mark.parametrize("mode", ["holo", "phase"])
def test_a_mask_keeps_what_is_outside_from_the_measurement(mode, rng):
    pupil = np.hypot(Y - 130, X - 180) < 90
    phase = np.where(np.hypot(Y - 130, X - 180) < 100, CELL, rng.uniform(-3, 3, X.shape))
    frame = hologram(rng, phase) if mode == "holo" else wrap(phase)
    regions = {"all": {"box": [0, 0, 320, 256]}}
    result = Pipeline(mode, mask=pupil, regions=regions, flatten="tilt", **OPTICS)(frame)
    assert np.isfinite(result["unwrapped"]).mean() == pytest.approx(pupil.mean(), abs=0.01)
    assert result.numbers["all.area_um2"] == pytest.approx(pupil.sum() * 0.04, rel=0.01)
    assert result.numbers["all.dry_mass_pg"] == pytest.approx(MASS_PG, rel=0.02)
    with pytest.raises(FringelineError, match=r"A mask is \(256, 320\)"):
        Pipeline(mode, mask=pupil)(frame[:200])


@pytest.mark.parametrize("name", ["a.npy", "a.png", "a.tif", "a.bmp", "grey.jpg", "a.csv"])
def test_a_mask_is_the_same_however_it_was_saved(name, tmp_path):
    inside, path = CELL > 1, tmp_path / name
    if name == "a.npy":
        np.save(path, inside)
    elif name == "a.csv":
        np.savetxt(path, inside, "%d", ",")
    else:
        Image.fromarray(inside).convert("RGB" if "grey" in name else "1").save(path)
    assert (
        Pipeline("phase", mask=path).settings.mask == Pipeline("phase", mask=inside).settings.mask
    )


def test_a_config_file_options_and_a_replay_give_the_same_numbers(tmp_path, rng):
    (folder := tmp_path / "settings").mkdir()
    mask = np.zeros(X.shape, np.uint8)
    mask[75:185, 115:245] = 255
    Image.fromarray(mask).save(folder / "cell.png")
    (folder / "c.toml").write_text(
        'zero = "glass"\n[regions]\ncell.mask = "cell.png"\nglass.box = [20, 20, 70, 216]\n'
    )
    np.save(tmp_path / "in.npy", frame := hologram(rng))
    wanted = Pipeline("holo", regions=REGIONS, zero="glass")(frame).numbers
    process = "process", "holo"
    inline(*process, "in.npy", "-o", "a.zarr", "--config", "settings/c.toml", cwd=tmp_path)
    (folder / "cell.png").unlink()
    inline(*process, "a.zarr", "-o", "b.zarr", cwd=tmp_path)
    given = "--regions", json.dumps(REGIONS), "--zero", "glass"
    inline(*process, "in.npy", "-o", "c.zarr", *given, cwd=tmp_path)
    for name in "abc":
        numbers = Recording(tmp_path / f"{name}.zarr").result(0).numbers
        assert numbers == pytest.approx(wanted, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"regions": {"a": {"box": [0, 0, 5]}}}, "a: box"),
        ({"regions": {"a": {"box": [0, 0, 5, -1]}}}, "greater than 0"),
        ({"regions": {"a": {"circle": [0, 0, 5]}}}, "a: circle"),
        ({"regions": {"a": [0, 0, 5, 5]}}, "box, ellipse, polygon"),
        ({"regions": {"=a": {"box": [0, 0, 5, 5]}}}, "no name"),
        ({"regions": "{cell"}, "regions"),
        ({"mask": "absent.png"}, "absent.png"),
        ({"mask": np.zeros((4, 4))}, "empty"),
        ({"regions": REGIONS, "zero": "glas"}, "cell, glass"),
        ({"regions": REGIONS, "unwrap": "none"}, "unwrapped"),
        ({"geometry": "reflection"}, "wavelength_nm"),
        ({"incidence_deg": 10, **OPTICS}, "reflection"),
    ],
)
def test_wrong_settings_are_named(chosen, words):
    with pytest.raises(FringelineError, match=words):
        Pipeline("holo", denoise="none", **chosen)


@pytest.mark.parametrize("sign", [1, -1])
def test_auto_sign_makes_a_cell_stand_up_and_is_then_held(sign, rng):
    pipeline = Pipeline("holo", sign="auto", regions=REGIONS, zero="glass", **OPTICS)
    assert "sign_unknown" in pipeline(hologram(rng, 0 * CELL)).flags
    result = [pipeline(hologram(rng, sign * CELL)) for _ in range(4)][-1]
    assert (result.flags, result.info["sign"]) == (set(), sign)
    assert result.numbers["cell.dry_mass_pg"] == pytest.approx(MASS_PG, rel=0.02)
    pit = [pipeline(hologram(rng, -sign * CELL)) for _ in range(5)][-1]
    assert pit.numbers["cell.dry_mass_pg"] == pytest.approx(-MASS_PG, rel=0.02)


@pytest.mark.parametrize("optics", [-0.3, 2, -4])
def test_auto_sign_takes_no_aberration_for_a_sample(optics, rng):
    squared = ((Y - 128) ** 2 + (X - 160) ** 2) / 160**2
    pipeline, lens = Pipeline("holo", sign="auto"), optics * squared * (squared + (X - 160) / 300)
    assert "sign_unknown" in pipeline(hologram(rng, lens)).flags
    result = [pipeline(hologram(rng, lens - CELL / 2)) for _ in range(4)][-1]
    assert (result.flags, result.info["sign"]) == (set(), -1)


@pytest.mark.parametrize("name", ["RBC.jpg", "RBCnotele50x.tiff", "hologram_cell_curved_bg.jpg"])
def test_auto_sign_makes_real_cells_stand_up(name):
    result = Pipeline("holo", sign="auto", flatten="curvature")(real_frame(f"holo/{name}"))
    low, high = np.percentile(result["unwrapped"][result["confidence"] > 0.5], [0.5, 99.5])
    assert high > -2 * low
