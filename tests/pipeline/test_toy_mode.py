"""A mode that nothing else knows of works through every command."""

import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import tifffile
import toy_mode
from support import cli, wait_for_subscription

from fringeline import Receiver, Recording
from fringeline.acquire.stream.endpoints import free_endpoint

TOY = sys.executable, toy_mode.__file__
FRAMES = np.array(toy_mode.ramps(None, 14))
SUMS = FRAMES[:12].reshape(3, 4, 40, 60).sum(1)


def toy(*arguments, **keywords):
    subprocess.run([*TOY, *map(str, arguments)], check=True, timeout=120, **keywords)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the frames, and the recording and report of a lossless run over them."""
    folder, frames, results = tmp_path_factory.mktemp("toy"), free_endpoint(), free_endpoint()
    np.save(folder / "in.npy", FRAMES)
    run = "run", "toy", "--from", frames, "--publish", results, "--lossless", "--toy-frames", "4"
    outputs = "--record", "a.zarr", "--report", "a.json"
    with ExitStack() as stack:
        viewer = stack.enter_context(Receiver(results, keep=9))
        ran = stack.enter_context(subprocess.Popen([*TOY, *run, *outputs], cwd=folder))
        stack.callback(ran.kill)
        wait_for_subscription(results)
        cli("send", "in.npy", "--to", frames, "--lossless", "--fps", 20, cwd=folder, check=True)
        assert ran.wait(60) == 0
        published = [viewer.receive(10) for _ in SUMS]
    np.testing.assert_allclose([result["sum"] for result in published], SUMS, rtol=1e-6)
    assert published[-1].layout.explain(*published[-1].flags) == "The sum is too bright"
    return folder


def test_a_run_counts_and_records_every_frame_of_a_set(folder):
    report, recording = json.loads((folder / "a.json").read_text()), Recording(folder / "a.zarr")
    assert (report["processed"], report["flags"], recording.damage) == (14, {"bright": 1}, [])
    np.testing.assert_array_equal(list(recording), FRAMES)
    assert [place for place in range(14) if recording.result(place)] == [3, 7, 11]
    last = recording.result(11)
    np.testing.assert_allclose(last["rows"], SUMS[2].sum(1), rtol=1e-5)
    assert (last.flags, last.numbers, last.layout.output("sum").unit) == (
        {"bright"},
        {"sets": 3},
        "counts",
    )


@pytest.mark.parametrize("source", [("in.npy", "--toy-frames", 4), ("a.zarr",)])
def test_files_and_a_replay_give_what_the_run_gave(source, folder, tmp_path):
    toy("process", "toy", *source, "-o", tmp_path / "out.npz", cwd=folder)
    recording = Recording(folder / "a.zarr")
    with np.load(tmp_path / "out.npz") as out:
        for name in ("sum", "rows"):
            np.testing.assert_array_equal(
                out[name], [recording.result(n)[name] for n in (3, 7, 11)]
            )
        assert out["sets"].tolist() == [1, 2, 3]
        assert [f["flags"] for f in json.loads(str(out["metadata"]))["frames"]] == [
            [],
            [],
            ["bright"],
        ]


def test_an_output_with_its_own_grid_gets_its_own_tiff(folder, tmp_path):
    toy("process", "toy", "a.zarr", "-o", tmp_path / "out.tif", cwd=folder)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), SUMS, rtol=1e-6)
    rows = tifffile.imread(tmp_path / "out.array-rows.tif")
    np.testing.assert_allclose(rows[:, 0], SUMS.sum(2), rtol=1e-5)
