import json

import numpy as np
import pytest
import tifffile
from support import cli, inline

from fringeline import Recording
from fringeline.common.angles import wrap

NAMES = [f"run_{n}.tif" for n in range(1, 13)]


@pytest.fixture
def folder(tmp_path):
    """A phase that drifts by 1 rad a frame, and a background that is named like a frame."""
    (tmp_path / "in").mkdir()
    for step, name in enumerate([*NAMES, "run_99.tif"]):
        phase = np.full((16, 20), step if name in NAMES else 0, np.float32)
        tifffile.imwrite(tmp_path / "in" / name, wrap(phase))
    return tmp_path


def process(folder, *arguments):
    options = "--denoise", "none", "--background", "in/run_99.tif"
    run = cli if "--workers" in arguments else inline
    return run("process", "phase", *arguments, *options, cwd=folder, check=True)


def infos(path):
    if path.suffix == ".zarr":
        recording = Recording(path)
        return [recording.result(place).info for place in range(len(recording))]
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            return [frame["info"] for frame in json.loads(file.imagej_metadata["Info"])["frames"]]
    with np.load(path) as saved:
        return [frame["info"] for frame in json.loads(str(saved["metadata"]))["frames"]]


def test_a_glob_gives_what_its_folder_gives_with_results_lying_in_it(folder):
    process(folder, "in", "-o", "old.tif")
    (folder / "old.tif").rename(folder / "in" / "old.tif")
    process(folder, "in", "-o", "old.npz")
    (folder / "old.npz").rename(folder / "in" / "old.npz")
    done = process(folder, *sorted((folder / "in").iterdir()), "-o", "glob.npz")
    assert "Joined 12 files" in done.stderr
    process(folder, "in", "-o", "folder.npz")
    for name in ("glob.npz", "folder.npz"):
        with np.load(folder / name) as saved:
            np.testing.assert_allclose(saved["unwrapped"][:, 8, 8], range(12), atol=0.01)


@pytest.mark.parametrize("output", [["o.tif"], ["o.zarr"], ["o.npz", "--workers", 1]])
def test_outputs_say_which_file_each_frame_came_from(output, folder):
    np.save(folder / "stack.npy", np.ones((2, 16, 20)))
    process(folder, "in", "stack.npy", "-o", *output)
    found = [(info["file"], info["file_frame"]) for info in infos(folder / output[0])]
    assert found == [*((f"in/{name}", 0) for name in NAMES), ("stack.npy", 0), ("stack.npy", 1)]
