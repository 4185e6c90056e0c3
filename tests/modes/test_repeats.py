"""Repeated B-scans of one place."""

import numpy as np
import pytest
from moving_scans import Sample, as_spectra, psnr
from support import inline

from fringeline import Frame, FringelineError, Pipeline, Recording, Stamp

SHIFTS = (0, 0), (2.25, -1.5), (-4.5, 3.75), (0.75, 6)
SCALES = {"dB": lambda db: db, "grey": lambda db: (40 + 5 * db).clip(0, 255).astype("u1")}
SCALES["intensity"] = lambda db: 10 ** (db / 10)


@pytest.fixture(scope="module")
def sample():
    return Sample(np.random.default_rng(3))


def test_four_moving_repeats_lie_where_the_first_does_and_beat_one_frame(sample):
    frames, truth = [sample.fresh(shift) for shift in SHIFTS], sample.truth()
    *none, result = map(Pipeline("oct", repeats=4), frames)
    assert (none, result.flags) == ([None] * 3, set())
    np.testing.assert_allclose(result.info["shifts_px"], SHIFTS, atol=0.3)
    assert np.isfinite(result["denoised"]).all()
    alone = Pipeline("oct")(frames[0])["denoised"]
    assert psnr(result["denoised"], truth) > psnr(alone, truth) + 1.5


@pytest.mark.filterwarnings("error")
def test_repeats_too_small_to_compare_are_averaged_without_a_warning(rng):
    frames = rng.normal(20, 3, (2, 64, 4))
    (result,) = Pipeline("oct", repeats=2, denoise="none").map(frames)
    assert np.isfinite(result["bscan"]).any()


@pytest.mark.parametrize("fault", ["far", "elsewhere", "blink"])
def test_a_repeat_of_another_place_is_left_out(fault, sample, rng):
    odd = {
        "far": lambda: sample.fresh((40, 0)),
        "elsewhere": lambda: Sample(rng).fresh(),
        "blink": lambda: sample.scan(scatterers=0),
    }[fault]()
    frames = [sample.fresh(), odd, sample.fresh()]
    (result,) = Pipeline("oct", repeats=3, denoise="none").map(frames)
    assert (result.flags, result.info["shifts_px"][1]) == ({"repeat_left_out"}, None)
    (wanted,) = Pipeline("oct", repeats=2, denoise="none").map(frames[::2])
    np.testing.assert_array_equal(result["bscan"], wanted["bscan"])


@pytest.mark.parametrize("scale", SCALES)
def test_flow_is_bright_in_a_vessel_and_dark_in_still_tissue_and_air(scale, sample):
    fine, inside = sample.vessel(100, 120, 10)
    blood = (np.where(fine > 0, sample.speckle(), sample.scatterers) for _ in SHIFTS)
    frames = [SCALES[scale](sample.scan(s, scatterers=next(blood))) for s in SHIFTS]
    (result,) = Pipeline("oct", repeats=4, denoise="none").map(frames)
    flow, truth = result["flow"], sample.truth()
    still = (truth > 3) & (sample.vessel(100, 120, 15)[1] == 0)
    others = np.nanmean(flow[still]), np.nanmean(flow[truth < -2])
    assert flow[inside > 0.3].mean() > max(4 * max(others), 0.35)


@pytest.mark.parametrize("speed", [0.15, -0.06])
def test_doppler_gives_a_vessels_velocity_however_the_sample_shakes(speed, sample, rng):
    fine, inside = sample.vessel(110, 120, 16)
    turn, frames = 4 * np.pi * 1.38 * speed * 1000 / 1300 * fine, []
    for k in range(3):
        field = sample.field((0.4 * k, 0), scatterers=sample.scatterers * np.exp(1j * k * turn))
        frames.append(as_spectra(field * np.exp(1j * rng.uniform(0, 7, 256))))
    chosen = {"repeats": 3, "repeat_interval_ms": 1, "refractive_index": 1.38, "denoise": "none"}
    (result,) = Pipeline("spectra", wavelength_nm=1300, **chosen).map(frames)
    found, vessel = result["velocity_mm_s"], inside > 0.2
    assert np.nanmean(found[vessel]) == pytest.approx(speed * inside[vessel].mean(), rel=0.05)
    assert abs(np.nanmean(found[70:85])) < 0.001
    assert np.isnan(found[8:30]).mean() > 0.98
    with pytest.raises(FringelineError, match="wavelength_nm"):
        Pipeline("spectra", **chosen)(frames[0])


def test_dim_tissue_still_counts_as_still_beside_a_bright_vessel(rng):
    dim = Sample(rng, lumps=0)
    fine, inside = dim.vessel(110, 120, 15)
    dim.amplitude = np.where(fine > 0, 5, 2.5) * (abs(dim.y - 110) < 60)
    turned = (dim.scatterers * np.exp(2j * k * fine) for k in range(4))
    frames = [as_spectra(dim.field(scatterers=each)) for each in turned]
    (result,) = Pipeline("spectra", repeats=4, denoise="none").map(frames)
    assert np.nanmean(result["doppler"][inside > 0.8]) == pytest.approx(1.8, abs=0.15)


def test_a_bidirectional_scans_velocity_is_the_same_along_the_scan(sample):
    fine = sample.vessel(110, 40, 14)[0] + sample.vessel(110, 210, 14)[0]
    inside, along, frames = sample.vessel(110, 40, 14)[1] > 0.5, sample.x / 256, []
    for k in range(4):
        turn = 0.5 * (k + (1 - along if k % 2 else along)) * (fine > 0)
        field = sample.field(scatterers=sample.scatterers * np.exp(1j * turn))
        frames.append(as_spectra(field[:, :: -1 if k % 2 else 1]))
    chosen = {"bidirectional": True, "scan_lag": 0, "repeat_interval_ms": 1, "wavelength_nm": 1000}
    (result,) = Pipeline("spectra", repeats=4, denoise="none", **chosen).map(frames)
    found = [result["velocity_mm_s"][np.roll(inside, by, 1)].mean() for by in (0, 170)]
    assert found == pytest.approx([0.5 / (4 * np.pi)] * 2, rel=0.05)
    with pytest.raises(FringelineError, match="3 repeats"):
        Pipeline("spectra", repeats=2, **chosen)


def test_fixed_lines_neither_hold_a_repeat_back_nor_flow(sample):
    lines = 15 * np.isin(np.arange(192), (12, 13, 25))[:, None]
    frames = [20 * np.log10(abs(sample.field((dy, 0)) + lines)) for dy in (0, 2.4, -1.6)]
    (result,) = Pipeline("oct", repeats=3, denoise="none").map(frames)
    np.testing.assert_allclose(np.array(result.info["shifts_px"])[:, 0], (0, 2.4, -1.6), atol=0.2)
    assert np.nanmean(result["flow"][5:32]) < 0.03


def test_a_still_film_has_no_flow(sample):
    film = np.exp(-(np.subtract.outer(np.arange(192), (60, 90)) ** 2) / 2) @ [[100], [50]]
    frames = [20 * np.log10(abs(sample.field(scatterers=0) + film)) for _ in range(4)]
    (result,) = Pipeline("oct", repeats=4, denoise="none").map(frames)
    assert (result.flags, np.nanmean(result["flow"]) < 0.03) == (set(), True)


def test_a_still_layers_thickness_is_the_same_in_a_mean_of_repeats(rng):
    layer = Sample(rng, grain=(2.4, 1.5), lumps=0)
    layer.amplitude = 14 * np.exp(-layer.y / 90) * (abs(layer.y - 100) < 50)
    frames = [(60 + 5 * layer.scan()).clip(0, 255).astype("u1") for _ in range(4)]
    regions = {"a": {"box": [10, 20, 90, 160]}}
    (result,) = Pipeline("oct", repeats=4, denoise="none", regions=regions).map(frames)
    assert result.numbers["a.thickness_px"] == pytest.approx(99, abs=1.5)


def test_a_set_that_lacks_a_repeat_is_dropped_and_padding_stays(sample):
    scans = [np.pad(sample.fresh((n % 2, 0)) + 30, ((12, 0), (0, 0))) for n in range(6)]
    frames = [Frame(scan, Stamp("a", n)) for n, scan in enumerate(scans) if n != 2]
    first, second = Pipeline("oct", repeats=2, denoise="none").map(frames)
    assert (second.stamp.sequence, second.flags) == (5, {"set_dropped"})
    assert not first["bscan"][:12].any()
    assert first["bscan"][12].mean() == pytest.approx(first["bscan"][20].mean(), abs=1.5)


def test_a_recording_of_repeats_replays_to_the_same_flow(sample, tmp_path):
    np.save(tmp_path / "in.npy", [sample.scan(shift) for shift in SHIFTS])
    words = "--repeats", 2, "--frame-axis", "first", "--denoise", "none"
    inline("process", "oct", "in.npy", *words, "-o", "a.zarr", cwd=tmp_path, check=True)
    inline("process", "oct", "a.zarr", "-o", "b.zarr", cwd=tmp_path, check=True)
    one, other = (Recording(tmp_path / f"{name}.zarr").result(3)["flow"] for name in "ab")
    np.testing.assert_array_equal(one, other)
