import csv
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oct_layers import Sample
from support import inline

from fringeline import FringelineError, Pipeline
from fringeline.common.messages import Result
from fringeline.modes.scan_numbers import MeasureScan
from fringeline.pipeline.mode import mode_named
from fringeline.pipeline.stage import Setup, Work

WHOLE = {"box": [0, 0, 192, 192]}
FILM = {"scatter_db": -99, "glints_db": (40, 28)}


def measure(frame, mode="oct", place=WHOLE, **chosen):
    result = Pipeline(mode, regions={"a": place}, denoise="none", threads=1, **chosen)(frame)
    return {name[2:]: value for name, value in result.numbers.items()}, result.flags


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"tilt": 0.3, "bow": 25},
        {"wedge": 0.2},
        {"beneath_db": 16},
        {"scatter_db": 32, "mu": 0.03},
        {"scatter_db": 15, "glints_db": (32, 28)},
        {"glints_db": (27, 27)},
        FILM,
        FILM | {"thickness": 6.4},
        FILM | {"wedge": 0.2, "tilt": -0.1},
    ],
)
def test_surface_and_thickness_are_right_within_half_a_pixel(kind, rng):
    sample = Sample(**kind)
    found, flags = measure(sample.spectra(rng), "spectra")
    assert found["surface_px"] == pytest.approx(sample.boundaries(192)[0].mean(), abs=0.5)
    assert found["thickness_px"] == pytest.approx(sample.thickness, abs=0.5)
    assert flags <= {"attenuation_unknown"}


def test_the_index_applies_inside_the_sample_only(rng):
    scan = Sample(thickness=80, scatter_db=35, mu=0.02, tilt=0.3).spectra(rng)
    found, _ = measure(scan, "spectra", depth_um=4, pixel_um=2, refractive_index=1.5)
    assert found["surface_um"] == pytest.approx(60.3 * 4, abs=2)
    assert found["thickness_um"] == pytest.approx(80 * 4 / 1.5, abs=1.5)
    assert found["attenuation_per_mm"] == pytest.approx(0.02 * 1.5 / 0.004, rel=0.04)
    refracted = math.cos(math.asin(math.sin(math.atan(0.6)) / 1.5))
    assert found["normal_thickness_um"] == pytest.approx(80 * 4 / 1.5 * refracted, abs=2)


def test_rows_that_were_cut_off_count_and_a_scale_may_come_with_the_frame(rng):
    setup = Setup(mode_named("oct").parse({"regions": {"a": WHOLE}}))
    read, examine = (
        kind(setup) for kind in mode_named("oct").stages if kind.name in ("read", "examine")
    )
    work = Work(Sample().db(rng)[20:], Result(), pixel_um=(3, 9))
    read(work)
    examine.advance(work, examine.new_state())
    work.result.arrays["cleaned"], work.result.info["first_row"] = work.frame, 20
    (stage := MeasureScan(setup))(work)
    assert work.result.numbers["a.surface_um"] == pytest.approx(60.3 * 3, abs=1.5)
    assert work.result.numbers.keys() <= set(stage.numbers())


def test_a_layer_ends_at_the_next_boundary_or_at_the_last(rng):
    second = Sample(top=130.5, scatter_db=-99, glints_db=(35, -99))
    spectra = Sample(**FILM).spectra(rng) + second.spectra(rng)
    ends = [measure(spectra, "spectra", layer_end=end)[0] for end in ("next", "last")]
    assert [each["thickness_px"] for each in ends] == pytest.approx([50.4, 70.2], abs=0.1)


@pytest.mark.parametrize("show", [lambda p: 37 * np.log10(p) + 9, np.sqrt, lambda p: 5 * p])
@pytest.mark.parametrize("place", [WHOLE, {"ellipse": [10, 80, 170, 110]}])
def test_attenuation_is_free_of_the_floor_and_of_the_scale(show, place, rng):
    power = Sample(thickness=999, scatter_db=25, mu=0.03).power(rng)
    found, flags = measure(show(power), place=place)
    assert found["attenuation_per_px"] == pytest.approx(0.03, rel=0.07)
    assert math.isnan(found["thickness_px"])
    assert "thickness_unknown" in flags


def test_attenuation_is_not_guessed_without_a_scale_or_a_floor(rng):
    sample = Sample(thickness=999, scatter_db=35, mu=0.02)
    averaged = 30 * np.log10(sample.power(rng) + sample.power(rng))
    found, flags = measure(averaged)
    assert math.isnan(found["attenuation_per_px"])
    assert "attenuation_unknown" in flags
    assert measure(averaged, grey_per_db=3)[0]["attenuation_per_px"] == pytest.approx(0.02, 0.04)
    assert math.isnan(measure(sample.db(rng)[70:170])[0]["attenuation_per_px"])


def test_averaged_and_clipped_scans_of_unknown_scale_are_measured(rng):
    sample = Sample(thickness=80, mu=0.01)
    averaged = 30 * np.log10(sum(sample.power(rng) for _ in range(4)))
    assert measure(averaged)[0]["thickness_px"] == pytest.approx(80, abs=0.5)
    found, _ = measure((4 * sample.db(rng) + 50).round().clip(0, 255).astype("u1"))
    assert found["attenuation_per_px"] == pytest.approx(0.01, rel=0.1)


def test_air_has_a_level_and_nothing_else(rng):
    scan = Sample().db(rng)
    found, flags = measure(scan, place={"box": [0, 130, 192, 60]})
    assert found.pop("mean_level") == pytest.approx(scan[130:190].mean(), abs=1e-3)
    assert np.isnan(list(found.values())).all()
    assert flags == {"surface_not_found", "thickness_unknown", "attenuation_unknown"}


@settings(max_examples=40, deadline=None)
@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.tuples(*[st.integers(-20, 80)] * 2, *[st.floats(0.2, 90)] * 2),
    st.sampled_from([0, 1e12, np.nan, np.inf]),
    st.sampled_from([0, 0.1, 1]),
)
def test_any_region_of_any_frame_gives_numbers_or_a_flag(shape, box, odd, share):
    rng = np.random.default_rng(1)
    scan = rng.normal(0, 5, shape) + 30 * (np.arange(shape[0])[:, None] % 30 > 15)
    scan[rng.random(shape) < share] = odd
    found, flags = measure(scan, place={"box": box}, bscans_per_volume=2, slab_from="surface")
    assert len(found) == 5
    assert not np.isinf(list(found.values())).any()
    assert flags or np.isfinite(list(found.values())).all()


def test_numbers_reach_the_log_and_the_alarms(tmp_path, rng):
    np.save(tmp_path / "in.npy", [Sample(thickness=t).db(rng) for t in (40, 60)])
    (tmp_path / "a.toml").write_text(
        'depth_um = 2\ndenoise = "none"\nregions.coat.box = [0, 0, 192, 192]\n'
        'alarms.thick = { number = "coat.thickness_um", above = 100 }\n'
    )
    words = "process", "oct", "in.npy", "--config", "a.toml", "-o", "a.csv"
    inline(*words, cwd=tmp_path, check=True)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["coat.thickness_um"]) for row in rows] == pytest.approx([80, 120], abs=1)
    assert [row["alarms"] for row in rows] == ["", "thick"]
    with pytest.raises(FringelineError, match="grey_per_db needs regions"):
        Pipeline("oct", grey_per_db=2)
