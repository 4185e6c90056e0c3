import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from support import inline, real_frame, real_path

from fringeline import FringelineError, Pipeline
from fringeline.preprocess.oct.calibration import Calibration, even_positions
from fringeline.preprocess.oct.point_spread import peak_of, profile, transform_limit
from fringeline.run.calibrate import calibrate
from fringeline.simulate.spectrometer import Spectrometer

SYSTEM = Spectrometer(512, dispersion_rad=(8, 3))
WAVELENGTHS = Calibration(wavelengths_nm=SYSTEM.wavelengths_nm.tolist())


def mirrors(rng, depths, system=SYSTEM):
    return {f"at {depth}": system.mirror(rng, depth, 3) for depth in depths}


def assert_limited(calibration, rng, system=SYSTEM):
    """Fresh mirrors, at depths that the calibration has not seen, are as narrow as can be."""
    even = even_positions(1 / system.wavelengths_nm)
    for depth in (-190, -25, 60, 130, 200):
        spectra = system.mirror(rng, depth)
        width = min(peak_of(profile(spectra, calibration, sign), 12).width for sign in (1, -1))
        assert width < 1.05 * transform_limit(abs(system.fringes(np.array([depth]))[0]), even)


def test_the_real_mirrors_narrow_with_no_options(tmp_path):
    names, output = [f"oct/spectra/mirror{n}.npy" for n in (1, 2)], tmp_path / "calib.json"
    said = inline("calibrate", *map(real_path, names), "-o", output, check=True).stdout
    assert "Resolution: 2.2" in said
    assert "Roll-off: 2.5 dB" in said
    assert json.loads(output.read_text())["format"] == 1
    for name in names:
        result = Pipeline("spectra", calibration=output, denoise="none")(real_frame(name))
        amplitude = 10 ** (result["bscan"][20:, 0] / 20)
        assert signal.peak_widths(amplitude, [amplitude.argmax()])[0] <= 2.4
        assert not result.flags


@pytest.mark.parametrize("system", [SYSTEM, replace(SYSTEM, span_nm=(1400, 1200), source=0.35)])
@pytest.mark.parametrize("depths", [(50, -90), (70, -70), (150, 40, 90), (-120, 45, -60, 170)])
def test_mirrors_on_any_sides_give_the_transform_limit_at_every_depth(depths, system, rng):
    outcome = calibrate(mirrors(rng, depths, system))
    assert [mirror.sign for mirror in outcome.mirrors] == list(np.sign(depths) * np.sign(depths[0]))
    assert_limited(outcome.calibration, rng, system)


def test_what_few_mirrors_leave_open_is_said_or_settled(rng, caplog):
    two, one = mirrors(rng, (50, 140)), mirrors(rng, (80,))
    assert_limited(calibrate(two, sides="same").calibration, rng)
    assert_limited(calibrate(two, WAVELENGTHS).calibration, rng)
    assert_limited(calibrate(one, WAVELENGTHS).calibration, rng)
    assert not caplog.text
    calibrate(two)
    assert "--sides" in caplog.text
    calibrate(one)
    assert "one depth" in caplog.text


def test_a_sample_gives_the_dispersion_and_noise_gives_none(rng):
    outcome = calibrate({"skin": SYSTEM.tissue(rng, 40, 64)}, WAVELENGTHS)
    assert outcome.sample.gain > 1.2
    assert_limited(outcome.calibration, rng)
    for blank in (SYSTEM.mirror(rng, 50, 32, size=0), np.zeros((2, 512), np.float32)):
        with pytest.raises(FringelineError, match="no lone mirror"):
            calibrate({"blocked": blank})


def test_a_chirp_table_under_the_wrong_key_and_a_useless_file_are_reported(rng, caplog):
    k = 1 / SYSTEM.wavelengths_nm
    wrong = Calibration(klinear=(511 * (k - k[0]) / (k[-1] - k[0])).tolist())
    assert_limited(calibrate(mirrors(rng, (1, 40, 110, 170)), wrong).calibration, rng)
    assert "at 170 worse" in caplog.text
    assert "at 1 shows no lone mirror" in caplog.text


def test_one_file_of_many_depths_gives_micrometres_the_roll_off_and_a_picture(tmp_path, rng):
    system = replace(SYSTEM, spot_px=0.7)
    np.save(
        tmp_path / "m.npy", np.concatenate([*mirrors(rng, (30, 90, 140, 190), system).values()])
    )
    np.save(tmp_path / "dark.npy", system.mirror(rng, 9, 8, size=0))
    words = "m.npy --background dark.npy --wavelengths-nm 790 900 -o c.json"
    said = inline("calibrate", *words.split(), cwd=tmp_path, check=True).stdout
    assert "um in air" in said
    assert "and 6 dB at a depth of 1" in said
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    pipeline = Pipeline("spectra", calibration=tmp_path / "c.json", denoise="none")
    result = pipeline(system.mirror(rng, 100))
    assert result.info["depth_um"] == pytest.approx(system.bin_um, rel=0.005)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o c.json", "at least one"),
        ("a.npy -o c.txt", "is a .json file"),
        ("a.npy short.npy -o c.json", "short.npy has 256"),
        ("a.npy --background short.npy -o c.json", "background has 256"),
        ("nan.npy -o c.json", "without NaN"),
        ("a.npy -o taken.json", "taken.png exists"),
        ("a.npy --wavelengths-nm 0.79 0.9 -o c.json", "must be in nm"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(words, message, tmp_path, rng):
    mirror = SYSTEM.mirror(rng, 60)
    for name, spectra in {"a": mirror, "short": mirror[:, ::2], "nan": mirror * np.nan}.items():
        np.save(tmp_path / name, spectra)
    (tmp_path / "taken.png").touch()
    done = inline("calibrate", *words.split(), cwd=tmp_path)
    assert done.returncode
    assert message in done.stderr
    assert not list(tmp_path.glob("*.json"))
