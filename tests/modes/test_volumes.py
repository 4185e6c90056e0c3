import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oct_layers import Sample
from support import real_path

from fringeline import Frame, FringelineError, Pipeline, Stamp
from fringeline.common.messages import Result, Sets
from fringeline.modes.volumes import BuildVolume, Project
from fringeline.pipeline.mode import mode_named
from fringeline.pipeline.stage import Setup, Work
from fringeline.pipeline.state_file import dump_state, load_state
from fringeline.pipeline.streams import Stream

PLAIN = {"denoise": "none", "stripes": "none", "threads": 1}
NOISE = np.random.default_rng(0).normal(0, 1, (24, 16)).astype("f4")


def levels(result):
    """Return the number that each B-scan of a picture was lifted by, or -1 for a gap."""
    return np.nan_to_num(result["enface"].mean(1), nan=-1).round().tolist()


@settings(max_examples=20, deadline=None)
@given(st.integers(1, 5), st.integers(0, 7), st.sets(st.integers(0, 20), min_size=1, max_size=9))
def test_a_dropped_frame_leaves_a_gap_and_no_result_changes_later(slices, start, seen):
    pipeline = Pipeline("oct", bscans_per_volume=slices, volume_start=start, **PLAIN)
    results = {n: pipeline(Frame(NOISE + n, Stamp("a", n))) for n in sorted(seen)}
    for number, result in results.items():
        place = (number - start) % slices
        index = sum((n - start) % slices == 0 for n in range(1, number + 1))
        about = {"index": index, "slice": place, "slices": slices, "bscan_um": None}
        assert result.info["volume"] == about
        volume = range(number - place, number - place + slices)
        assert levels(result) == [n if n in seen and n <= number else -1 for n in volume]


def test_plain_arrays_follow_one_another_and_a_new_slab_starts_a_new_picture():
    pipeline = Pipeline("oct", bscans_per_volume=4, bscan_um=12, **PLAIN)
    pipeline(NOISE)["enface"][:] = 99
    assert levels(pipeline(NOISE + 1)) == [0, 1, -1, -1]
    pipeline.configure(slab=(2, 9), projection="max")
    result = pipeline(NOISE)
    assert result.info["volume"] == {"index": 0, "slice": 2, "slices": 4, "bscan_um": 12.0}
    assert np.isnan(result["enface"][[0, 1, 3]]).all()
    assert np.array_equal(result["enface"][2], NOISE[2:9].max(0))
    assert pipeline(NOISE[:, :9])["enface"].shape == (4, 9)
    assert pipeline(NOISE[:, :9]).info["volume"]["index"] == 1


@pytest.mark.parametrize("stamps", [range(1, 8), [0] * 7])
def test_sets_are_counted_with_their_flow_and_the_state_can_be_stored(stamps):
    setup = Setup(mode_named("oct").parse({"bscans_per_volume": 4, "slab": (0, 5)}))
    project, build = Project(setup), BuildVolume(setup)
    state = build.new_state()
    for n, sequence in enumerate(stamps):
        arrays = {"cleaned": NOISE * 0 + n, "flow": NOISE * 0 + n / 8}
        work = Work(NOISE, Result(arrays=arrays, stamp=Stamp("a", sequence)), sets=Sets(2, 1))
        if n % 2:
            project(work)
            build.advance(work, state)
            last = work.result
        else:
            work.withhold()
            build.pass_over(work, state)
        stored = dump_state(Stream(NOISE.shape, {"volume": state}))
        state = load_state(stored, {"volume": build}).states["volume"]
    assert (levels(last), last.info["volume"]["index"]) == ([1, 3, 5, -1], 0)
    assert np.array_equal(last["enface_flow"] * 8, last["enface"], equal_nan=True)


def test_a_slab_follows_the_surface_and_is_empty_without_one(rng):
    scan = Sample(thickness=20, tilt=0.3, bow=20).db(rng)
    pipeline = Pipeline("oct", bscans_per_volume=1, slab=(4, 16), slab_from="surface", **PLAIN)
    result = pipeline(scan)
    assert result["enface"].min() > 14
    assert not result.flags
    result = pipeline(Sample(scatter_db=-99).db(rng))
    assert np.isnan(result["enface"]).all()
    assert result.flags == {"surface_not_found"}


def test_the_line_at_zero_delay_is_left_out(rng):
    scan = Sample().db(rng)
    scan[:4] += 70
    result = Pipeline("oct", bscans_per_volume=1, projection="max", **PLAIN)(scan)
    assert np.array_equal(result["enface"][0], scan[20:].max(0))


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"bscans_per_volume": None, "bscan_um": 3}, "bscan_um needs bscans_per_volume"),
        ({"slab": (9, 9)}, "has no rows"),
        ({"slab": (-3, 9)}, "negative only"),
        ({"slab": (24, 30)}, "beneath a B-scan of 24 rows"),
    ],
)
def test_bad_settings_are_named(chosen, cause):
    with pytest.raises(FringelineError, match=cause):
        Pipeline("oct", **PLAIN | {"bscans_per_volume": 4} | chosen)(NOISE)


def test_the_real_volume_has_no_streaks():
    folder = real_path("oct/spectra")
    chosen = {"calibration": folder / "calib.json", "denoise": "none", "bscans_per_volume": 32}
    *_, last = Pipeline("spectra", **chosen).map(np.load(folder / "volume.npz")["spectra"])
    even = last["enface"][:, 3:45]
    assert np.diff(even.mean(1)).std() < np.diff(even, axis=0).std() / 3
