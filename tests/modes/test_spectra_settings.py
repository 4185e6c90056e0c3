"""The calibration's keys and the reconstruction's settings, on a simulated spectrometer."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import real_path

from fringeline import FringelineError, Pipeline
from fringeline.common.messages import Sets
from fringeline.modes.scans import FIELD
from fringeline.modes.spectra import Reconstruct
from fringeline.pipeline.stage import Work
from fringeline.preprocess.oct.calibration import Calibration, even_positions
from fringeline.preprocess.oct.point_spread import peak_of
from fringeline.preprocess.oct.reconstruct import Reconstructor, Transform
from fringeline.preprocess.oct.sharpness import Judge
from fringeline.simulate.spectrometer import Spectrometer

SYSTEM = Spectrometer(512, dispersion_rad=(0, 0))
K = 1 / SYSTEM.wavelengths_nm
CHIRP, KLINEAR = 511 * (K - K[0]) / (K[-1] - K[0]), even_positions(K)
SHARE = np.linspace(0, 1, 512)
TISSUE = SYSTEM.tissue(np.random.default_rng(0), 40, 32)


@pytest.fixture
def pipeline_with(tmp_path):
    def make(keys, **more):
        path = tmp_path / "c.json"
        path.write_text(json.dumps({key: np.asarray(each).tolist() for key, each in keys.items()}))
        return Pipeline("spectra", calibration=path, denoise="none", **more)

    return make


@pytest.mark.parametrize(
    "keys",
    [
        {"chirp": CHIRP},
        {"wavelengths_nm": SYSTEM.wavelengths_nm},
        {"klinear_polynomial": np.polyfit(SHARE, KLINEAR, 5)[::-1]},
    ],
)
def test_each_way_to_give_the_resampling_gives_the_same_peak(keys, pipeline_with, rng):
    mirror = SYSTEM.mirror(rng, 150)
    result, expected = pipeline_with(keys)(mirror), pipeline_with({"klinear": KLINEAR})(mirror)
    np.testing.assert_allclose(result["bscan"][148:153], expected["bscan"][148:153], atol=0.2)
    assert not result.flags


def test_a_dispersion_polynomial_is_its_table(pipeline_with):
    table = pipeline_with({"dispersion": 9 * SHARE**2 - 4 * SHARE**3})(TISSUE)["bscan"]
    terms = pipeline_with({"dispersion_polynomial": [0, 0, 9, -4]})(TISSUE)["bscan"]
    np.testing.assert_allclose(terms, table, atol=0.01)


@pytest.mark.parametrize("span_nm", [(790, 900), (900, 790)])
def test_wavelengths_give_depths_and_a_phase_that_rises_with_them(span_nm, pipeline_with, rng):
    system, step_um = replace(SYSTEM, span_nm=span_nm), 0.05
    keys = {"wavelengths_nm": system.wavelengths_nm}
    pipeline = pipeline_with(keys, zero_padding=4, depth_range=(400, 800))
    frame = system.spectra(rng, (500 + np.array([0, step_um])) / system.bin_um, 400 * np.eye(2))
    result = pipeline(frame)
    info, row = result.info, result["bscan"][:, 0].argmax()
    assert (row + info["first_row"]) * info["depth_um"] == pytest.approx(500, abs=0.5)
    stage, work = Reconstruct(pipeline.plan.setup), Work(frame, sets=Sets(2))
    stage.advance(work, stage.new_state())
    field = work.scratch[FIELD]
    assert field.dtype == np.complex64
    np.testing.assert_allclose(20 * np.log10(abs(field)), result["bscan"], atol=0.01)
    turned = np.angle(field[row, 1] / field[row, 0])
    assert turned * info["wavelength_nm"] / (4e3 * np.pi) == pytest.approx(step_um, rel=0.02)
    assert abs(np.angle(field[row + 1, 0] / field[row, 0])) < 0.1


def test_a_format_1_file_is_read_as_the_release_reads_it(pipeline_with, caplog):
    keys = {"dark_not": np.zeros(512), "wavelengths_nm": SYSTEM.wavelengths_nm}
    assert "depth_um" not in pipeline_with(keys | {"chirp": "the device's own"})(TISSUE).info
    assert 'Add "format": 2' in caplog.text
    assert "depth_um" in pipeline_with(keys | {"format": 2})(TISSUE).info
    assert json.loads(Calibration(chirp=[0, 1]).as_json())["format"] == 2
    assert json.loads(Calibration().having(klinear=KLINEAR).as_json())["format"] == 1


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [
        ({"format": 3, "klinear": KLINEAR}, {}, "upgrade"),
        ({"format": 2, "klinear": KLINEAR, "chirp": CHIRP}, {}, "keep one"),
        ({"wavelengths_nm": SYSTEM.wavelengths_nm / 1e3}, {}, "must be in nm"),
        ({"wavelength_nm": SYSTEM.wavelengths_nm}, {}, "did you mean"),
        ({"chirp": abs(CHIRP - 100)}, {}, "must rise"),
        ({"klinear_polynomial": [0, 1]}, {}, "klinear_polynomial must be pixel positions"),
        ({"chirp": CHIRP}, {"depth_range": (0, 257)}, "give 256 rows"),
        ({"chirp": CHIRP}, {"depth_range": (9, 9)}, "a larger one"),
    ],
)
def test_bad_keys_and_settings_are_named(keys, more, message, pipeline_with):
    with pytest.raises(FringelineError, match=message):
        pipeline_with(keys, **more)(TISSUE)


def test_a_calibration_that_blurs_is_flagged_and_judged_only_now_and_then(
    pipeline_with, monkeypatch, rng
):
    mirror, blocked = SYSTEM.mirror(rng, 150, 16), SYSTEM.mirror(rng, 150, 32, size=0)
    blurring = {"klinear": KLINEAR, "dispersion": 60 * SHARE * (1 - SHARE)}
    for keys, frame in (({"klinear": CHIRP}, mirror), (blurring, mirror), (blurring, TISSUE)):
        assert pipeline_with(keys)(frame).flags == {"calibration_worse"}
    assert not pipeline_with(blurring)(blocked).flags
    calls, judge = [], Judge.__call__
    monkeypatch.setattr(Judge, "__call__", lambda *given: calls.append(1) or judge(*given))
    pipeline = pipeline_with({"klinear": KLINEAR})
    assert not any(pipeline(frame).flags for frame in [TISSUE] * 3 + [blocked] * 3)
    assert len(calls) == 2


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(0, 200), st.integers(1, 56))
def test_padding_and_a_depth_range_only_add_and_cut_rows(zoom, first, rows):
    whole = Reconstructor(512, Calibration(), None)(TISSUE, fixed_pattern=False).decibels
    transform = Transform("hann", zoom, (zoom * first, zoom * (first + rows)))
    part = Reconstructor(512, Calibration(), None, transform)(TISSUE, fixed_pattern=False).decibels
    np.testing.assert_allclose(part[::zoom], whole[first : first + rows], atol=0.05)


@pytest.mark.parametrize(
    ("window", "width"),
    [("none", 1.21), ("tukey", 1.57), ("hamming", 1.82), ("hann", 2.0), ("blackman", 2.3)],
)
def test_a_window_sets_the_width_and_keeps_the_height(window, width):
    fringe = 10 * np.cos(2 * np.pi * 100 * np.arange(512) / 512)
    more = {"window": window, "zero_padding": 8, "background": np.zeros((1, 512))}
    peak = peak_of(Pipeline("spectra", denoise="none", **more)(fringe)["bscan"][:, 0])
    assert (peak.depth, peak.width, peak.decibels) == pytest.approx((100, width, 20), abs=0.03)


def test_a_bit_shift_drops_the_low_bits_of_frames_and_of_the_background(rng):
    frame, blocked = TISSUE.astype("u2"), SYSTEM.mirror(rng, 9, size=0).astype("u2")
    marked = frame << 4 | rng.integers(0, 16, frame.shape, "u2")
    shifting = Pipeline("spectra", denoise="none", bit_shift=4, background=blocked << 4)
    expected = Pipeline("spectra", denoise="none", background=blocked)(frame)["bscan"]
    np.testing.assert_array_equal(shifting(marked)["bscan"], expected)


def test_a_stale_dark_spectrum_leaves_no_line_that_outshines_the_real_volume():
    pipeline = Pipeline("spectra", calibration=real_path("oct/spectra/calib.json"), denoise="none")
    for frame in np.load(real_path("oct/spectra/volume.npz"))["spectra"][15::8]:
        result = pipeline(frame)
        power = 10 ** (result["bscan"] / 10)
        assert power[:20].sum() < 0.3 * power.sum()
        assert not result.flags
