"""A user's arrays and numbers reach everything that a built-in one does."""

import json
import math
import sys

import numpy as np
import pytest
import tifffile
import zarr
from support import bump, cli, inline, wait_for_subscription

from fringeline import Frame, FringelineError, Pipeline, Receiver, Recording, Stamp
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.pipeline.user_stages import load_stage
from fringeline.simulate.holograms import hologram

SOURCE = """
import numpy as np

def height(result):
    phase = result["unwrapped"]
    return {
        "height": phase * 50.4,
        "profile": phase[:1, :12],
        "line": phase[5, :7].astype(float),
        "mask": phase > 1,
        "counts": np.array([2**60 + 1, result.stamp.sequence]),
        "top": float(phase.max()),
        "cell.pixels": int((phase > 1).sum()),
        "never": np.inf,
    }

def fussy(result):
    if result.stamp.sequence % 3 == 1:
        return 1 / 0
    return {"fine": 1}
"""
FRAMES = [hologram(bump((96, 128), 2 + n / 4)) * (n not in (0, 4)) for n in range(7)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my stages.py").write_text(SOURCE)
    np.save(tmp_path / "in.npy", FRAMES)
    return tmp_path


def expected(folder):
    pipeline = Pipeline("holo", stages=[load_stage(f"{folder}/my stages.py:height")])
    return list(pipeline.map(Frame(frame, Stamp("", n)) for n, frame in enumerate(FRAMES)))


def assert_same(got, wanted):
    np.testing.assert_equal(got.numbers, wanted.numbers)
    assert got.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(got[name], array, strict=True)


def test_they_reach_messages_and_recordings(folder, start):
    frames, results = free_endpoint(), free_endpoint()
    run = "run", "holo", "--from", frames, "--publish", results, "--lossless", "--record", "a.zarr"
    with Receiver(results, keep=9) as viewer:
        process = start(*run, "--stage", "my stages.py:height", cwd=folder)
        wait_for_subscription(results)
        start("send", "in.npy", "--to", frames, "--lossless", "--fps", 10, cwd=folder)
        assert process.wait(120) == 0, process.output()
        for place, wanted in enumerate(expected(folder)):
            assert_same(viewer.receive(10), wanted)
            assert_same(Recording(folder / "a.zarr").result(place), wanted)
    part = Recording(folder / "a.zarr").line(6).part
    stored = zarr.open_array(folder / f"a.zarr/mask{f'_{part}' * (part > 1)}", mode="r")
    np.testing.assert_array_equal(stored[-1], wanted["mask"], strict=True)
    replay = inline("process", "holo", "a.zarr", "-o", "a.npz", cwd=folder)
    assert "had stages of its own (height)" in replay.stderr


@pytest.mark.parametrize("where", [(), ("--workers", 1)])
def test_they_reach_an_npz_in_their_own_shapes_and_types(where, folder):
    arguments = "process", "holo", "in.npy", "-o", "a.npz", "--stage", "my stages.py:height"
    cli(*arguments, *where, cwd=folder, check=True)
    wanted = expected(folder)
    with np.load(folder / "a.npz") as saved:
        for name in ("profile", "line", "counts"):
            np.testing.assert_array_equal(saved[name], [r[name] for r in wanted], strict=True)
        for name in ("height", "mask"):
            np.testing.assert_array_equal(saved[name][5], wanted[5][name], strict=True)
        for name in ("top", "cell.pixels", "never"):
            np.testing.assert_array_equal(
                saved[name], [r.numbers[name] for r in wanted], strict=True
            )


def test_they_reach_a_tiff_as_channels_or_as_files_of_their_own(folder):
    arguments = "process", "holo", "in.npy", "-o", "a.tif", "--stage", "my stages.py:height"
    inline(*arguments, cwd=folder, check=True)
    wanted = expected(folder)
    with tifffile.TiffFile(folder / "a.tif") as tiff:
        channel = tiff.imagej_metadata["Labels"].index("height")
        np.testing.assert_array_equal(tiff.asarray()[6, channel], wanted[6]["height"])
        assert json.loads(tiff.imagej_metadata["Info"])["frames"][6]["numbers"]["top"] > 3
    np.testing.assert_array_equal(
        tifffile.imread(folder / "a.array-counts.tif")[3, 0], [2**60 + 1, 3]
    )


def test_a_stage_that_raises_is_named_and_costs_no_recorded_frame(folder, start):
    frames, stage = free_endpoint(), ("--stage", "my stages.py:fussy")
    start("send", "in.npy", "--to", frames, "--lossless", cwd=folder)
    ran = cli(
        "run", "holo", "--from", frames, "--lossless", "--record", "a.zarr", *stage, cwd=folder
    )
    files = cli("process", "holo", "in.npy", "-o", "a.npz", *stage, cwd=folder)
    for done in (ran, files):
        assert done.returncode == 1
        assert "fussy failed at my stages.py, line 19: ZeroDivisionError" in done.stderr
        assert "Traceback" not in done.stderr
    results = [Recording(folder / "a.zarr").result(place) for place in range(7)]
    assert [n for n, result in enumerate(results) if "stage_failed" in result.flags] == [1, 4]
    assert math.isfinite(results[1]["unwrapped"].sum())


def add_one(result):
    result["unwrapped"][:] += 1


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (add_one, "read-only"),
        (lambda result: result["unwrapped"], "no dict"),
        (lambda result: {"Unwrapped": 1}, "taken"),
        (lambda result: {"wrapped_2": 1}, "taken"),
        (lambda result: {"../up": 1}, "letters and digits"),
        (lambda result: sys.exit(), "SystemExit"),
        (lambda result: {"label": "text"}, "no number or array"),
        (lambda result: {"cube": np.zeros((2, 2, 2))}, "1-D or 2-D"),
    ],
)
def test_what_a_stage_cannot_do_is_named(stage, message):
    with pytest.raises(FringelineError, match=message):
        Pipeline("phase", denoise="none", stages=[stage])(np.zeros((8, 8)))


def test_stages_run_in_order_and_see_each_others_values():
    seen = []
    stages = [lambda r: {"band_1": len(seen)}, lambda r: seen.append(r.numbers["band_1"])]
    list(Pipeline("phase", denoise="none", stages=stages, threads=4).map(np.zeros((30, 8, 8))))
    assert seen == list(range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [("a.py", "FILE.py:NAME"), ("b.py:f", "does not exist"), ("a.py:f", "line 2: NameError")],
)
def test_a_stage_that_cannot_be_loaded_says_why(text, message, tmp_path):
    (tmp_path / "a.py").write_text("\nnonsense\n")
    with pytest.raises(FringelineError, match=message):
        load_stage(f"{tmp_path}/{text}")


def test_a_config_file_cannot_name_code(folder):
    (folder / "lab.toml").write_text('stages = ["my stages.py:height"]\nreading = 1\n')
    done = inline("run", "holo", "--from", free_endpoint(), "--config", "lab.toml", cwd=folder)
    assert (done.returncode, "Unknown setting 'stages'" in done.stderr) == (1, True)


@pytest.mark.parametrize("later", [{"v": np.nan}, {"v_2": [1, 2]}, {"V": [1, 2]}])
def test_a_name_keeps_its_meaning_from_frame_to_frame(later):
    values = iter([{"v": [1, 2]}, {"v": None}, later])
    pipeline = Pipeline("phase", denoise="none", stages=[lambda result: next(values)])
    assert ["v" in pipeline(np.zeros((8, 8))) for _ in range(2)] == [True, False]
    with pytest.raises(FringelineError, match=r"both as an array|taken"):
        pipeline(np.zeros((8, 8)))


@pytest.mark.parametrize("output", ["a.npz", "a.tif", "a.zarr"])
def test_an_empty_array_is_no_failure_and_starts_no_part(output, folder):
    (folder / "a.py").write_text(
        "def peaks(r): return {'peaks': [1.0, 2.0][: r.stamp.sequence % 2 * 2]}"
    )
    done = inline("process", "holo", "in.npy", "-o", output, "--stage", "a.py:peaks", cwd=folder)
    assert (done.returncode, "parts" in done.stderr) == (0, False)
    if output == "a.zarr":
        assert [len(Recording(folder / output).result(n)["peaks"]) for n in (1, 2)] == [2, 0]


def test_overwriting_a_tiff_clears_its_old_array_files_but_spares_an_input(folder):
    tifffile.imwrite(old := folder / "a.array-old.tif", FRAMES[1])
    refused = inline("process", "holo", old, "-o", "a.tif", "--overwrite", cwd=folder)
    assert (refused.returncode, old.exists()) == (1, True)
    inline("process", "holo", "in.npy", "-o", "a.tif", "--overwrite", cwd=folder, check=True)
    assert not old.exists()
