import json

import pytest
from support import cli

from fringeline.acquire.options import ReadOptions
from fringeline.cli.app import app
from fringeline.pipeline.mode import all_settings

SETTINGS = {
    **{"denoise": "none", "backend": "cpu", "precision": "fp32", "unwrap": "least-squares"},
    **{"speckle_sigma": 4.5, "sincos_sigma_px": 2, "sign": -1, "flatten": "tilt"},
    **{"background": "b.tif", "background_key": "bg", "reference": "first"},
    **{"phase_range": [-180, 180], "carrier": [-0.2, -0.1], "sideband_radius": 0.1},
    **{"saturation_level": 4000, "refocus_um": -300, "wavelength_nm": 633, "pixel_um": 2},
    **{"depth_um": 3, "stripes": "none", "notch": "none", "calibration": "c.json"},
    **{"notch_frequencies": [[0.1, -0.2], [0, 0.3]], "dispersion_sign": -1},
    **{"phase_unit": "degrees", "threads": 3, "noise_rad": 0.2},
    **{"scan_scale": "gamma", "black_level": -3, "blank_value": 255, "grain_px": [2, 4.5]},
    **{"averaged": "yes", "denoise_strength": 0.5},
    **{"record_arrays": ["raw"], "record_every": 10, "record_compression": "zstd"},
    "record_around_alarm_s": 2.5,
    **{"geometry": "reflection", "index_step": 0.04, "incidence_deg": 10, "zero": "a"},
    **{"regions": {"a": {"box": [1, 2, 3, 4]}}, "mask": {"ellipse": [0, 0, 9, 9]}},
    **{"zero_tilt": True, "increment_um3_per_pg": 0.2, "focus_range_um": [-9, -1]},
    **{"alarms": {"high": {"number": "a.mean_nm", "above": -5}}},
    **{"steps": 3, "steps_deg": [0, -120, -240], "set_start": 1},
    **{"zernike": 11, "zernike_remove": [1, 4], "pupil": [50, 60.5, 40]},
    **{"window": "tukey", "zero_padding": 2, "depth_range": [30, 500], "bit_shift": 4},
    **{"flyback": [0, 9], "bidirectional": True, "scan_lag": -2.5, "scan_shape": "sinusoidal"},
    **{"scan_duty": 0.8, "repeats": 4, "repeat_shift_px": 9, "repeat_interval_ms": 2},
    **{"bscans_per_volume": 32, "volume_start": 3, "bscan_um": 10, "slab": [-5, 40]},
    **{"slab_from": "surface", "projection": "max", "layer_end": "last", "grey_per_db": 3},
    "refractive_index": 1.4,
}
READING = {"key": "a", "channel": 0, "frame_axis": "last", "shape": [3, 4], "dtype": ">u2"}
READING["header_bytes"] = 12


def test_every_setting_can_be_typed_as_an_option():
    assert SETTINGS.keys() == all_settings().model_fields.keys()
    words = ["process", "holo", "in.tif", "-o", "out.npz", "--transpose"]
    for name, value in (SETTINGS | READING).items():
        for each in value if name == "notch_frequencies" else [value]:
            values = [] if each is True else each if isinstance(each, list) else [each]
            texts = (json.dumps(v) if isinstance(v, dict) else str(v) for v in values)
            words += [f"--{name.replace('_', '-')}", *texts]
    given = app.parse_args(words, exit_on_error=False)[1].kwargs
    assert json.loads(given["settings"].model_dump_json()) == SETTINGS
    assert given["reading"] == ReadOptions(transpose=True, **READING)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sign", "2"], "sign"),
        (["--carrier", "9", "0"], "carrier"),
        (["--denoize", "x"], "--denoize"),
    ],
)
def test_a_bad_option_gets_one_line_that_names_it(words, message):
    done = cli("run", "holo", *words)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
