import numpy as np
import pytest

from fringeline import FringelineError, Pipeline
from fringeline.pipeline.mode import all_settings
from fringeline.pipeline.settings import read_config


@pytest.mark.parametrize(
    ("mode", "settings", "message"),
    [
        ("hollow", {}, "Unknown mode 'hollow'"),
        ("holo", {"denoize": "none"}, "Did you mean 'denoise'"),
        ("holo", {"denoise": "wpdnet-slow"}, "wpdnet-fast"),
        ("holo", {"denoise": __file__}, "not a model"),
        ("holo", {"unwrap": "goldstein"}, "herraez"),
        ("holo", {"carrier": (120, 0.1)}, "carrier"),
        ("holo", {"refocus_um": 5}, "wavelength_nm and pixel_um"),
        ("phase", {"carrier": (0.1, 0.1)}, "carrier is for holo"),
    ],
)
def test_bad_settings_are_named(mode, settings, message):
    with pytest.raises(FringelineError, match=message):
        Pipeline(mode, **settings)


@pytest.mark.parametrize(
    ("frame", "message"),
    [(np.zeros((40, 40, 3)), "2-D"), (np.zeros((20, 9000)), "8192"), ([["a"]], "numbers")],
)
def test_bad_frames_are_named(frame, message):
    with pytest.raises(FringelineError, match=message):
        Pipeline("holo", denoise="none")(frame)


def test_a_config_saved_by_notepad_finds_files_beside_it(tmp_path):
    path = tmp_path / "lab.toml"
    path.write_text('background = "b.png"\r\nwavelength-nm = 633\r\n', encoding="utf-8-sig")
    assert read_config(path, all_settings()) == {
        "background": str(tmp_path / "b.png"),
        "wavelength_nm": 633,
    }
