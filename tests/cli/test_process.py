import json

import numpy as np
import pytest
import tifffile
from support import bump, cli, inline

from fringeline import Pipeline, Receiver
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.simulate.holograms import hologram

FRAME = hologram(bump((128, 160)))


def test_a_stack_gives_what_the_library_gives_blocked_frames_included(tmp_path):
    frames = [0 * FRAME, FRAME, 0 * FRAME, hologram(bump((128, 160)) + 1)]
    np.save(tmp_path / "in.npy", frames)
    (tmp_path / "lab.toml").write_text('sign = -1\ndenoise = "sincos"\n')
    options = "--config", tmp_path / "lab.toml", "--denoise", "none"
    done = cli("process", "holo", tmp_path / "in.npy", "-o", tmp_path / "out.npz", *options)
    assert "2 of 4 frames flagged no_fringes" in done.stderr
    pipeline = Pipeline("holo", sign=-1, denoise="none")
    expected = [pipeline(frame)["unwrapped"] for frame in frames]
    with np.load(tmp_path / "out.npz") as saved:
        np.testing.assert_array_equal(saved["unwrapped"], [expected[2], *expected[1:]])
        metadata = json.loads(str(saved["metadata"]))
    assert [frame["flags"] for frame in metadata["frames"]] == [["no_fringes"], []] * 2


def test_separate_files_are_separate_streams_and_may_differ_in_size(tmp_path):
    for name, shape, value in (("a", (8, 9), 3), ("b", (8, 9), -3), ("c", (20, 9), 1)):
        np.save(tmp_path / name, np.full(shape, value, float))
    inline("process", "phase", "a.npy", "b.npy", "c.npy", "-o", "o.npz", cwd=tmp_path, check=True)
    with np.load(tmp_path / "o.npz") as saved:
        assert saved["unwrapped"][:, 4, 4] == pytest.approx([3, -3], abs=0.05)
        assert saved["unwrapped_2"].shape == (1, 20, 9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.png", "-o", "new.npz"], "missing.png does not exist"),
        (["twelve.npy", "-o", "old.npz"], "--overwrite"),
        (["twelve.npy", "-o", "old.npz", "--overwrite"], "--phase-range"),
        (["twelve.npy", "-o", "new.npz", "--config", "none.toml"], "none.toml"),
        (["twelve.npy", "-o", "new.npz", "--sincos-sigma-px", "-1"], "sincos"),
    ],
)
def test_errors_are_sentences_and_leave_files_alone(arguments, message, tmp_path):
    np.save(tmp_path / "twelve.npy", np.arange(4096, dtype=np.uint16).reshape(64, 64))
    (tmp_path / "old.npz").write_text("precious")
    done = cli("process", "phase", *arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.npz", "twelve.npy"]
    assert (tmp_path / "old.npz").read_text() == "precious"


def test_the_background_is_read_as_the_input_is(tmp_path):
    optics = bump((160, 160), 20, 0.4, (0.2, 0.7))
    sample, empty = hologram(optics + bump((160, 160), 2)), hologram(optics)
    np.savez(tmp_path / "a.npz", data=sample.T, bg_data=empty.T)
    options = "--transpose", "--background", "a.npz", "--background-key", "bg_data"
    inline("process", "holo", "a.npz", "-o", "o.npz", *options, cwd=tmp_path, check=True)
    with np.load(tmp_path / "o.npz") as saved:
        assert np.ptp(saved["unwrapped"]) == pytest.approx(2, abs=0.1)


def test_frames_of_another_scale_go_to_another_tiff_that_is_no_input(tmp_path):
    for name, side in (("q_1", 400), ("q_2", 800)):
        tifffile.imwrite(
            tmp_path / f"{name}.tif", hologram(np.zeros((side, side), "f4"), (0, 0.04))
        )
    options = "-o", "q.tif", "--pixel-um", 1, "--overwrite"
    inline("process", "holo", "q_1.tif", "q_2.tif", *options, cwd=tmp_path, check=True)
    for name, side in (("q", 400), ("q.part2", 800)):
        with tifffile.TiffFile(tmp_path / f"{name}.tif") as file:
            assert file.pages[0].imagewidth / file.pages[0].resolution[0] == pytest.approx(side)
    assert "mixed up" in inline("process", "holo", "q.part2.tif", *options, cwd=tmp_path).stderr


def test_a_lone_frame_cannot_be_its_own_reference(tmp_path):
    np.save(tmp_path / "a.npy", FRAME)
    done = inline("process", "holo", "a.npy", "-o", "o.npz", "--reference", "first", cwd=tmp_path)
    assert "its own reference" in done.stderr


def process_phase(folder, *arguments):
    return inline("process", "phase", *arguments, "--denoise", "none", cwd=folder)


def test_overwrite_spares_the_background_and_leaves_no_old_part(tmp_path):
    for name, side in (("a", 8), ("b", 9), ("empty", 8)):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.ones((side, side), np.float32))
    done = process_phase(
        tmp_path, "a.tif", "--background=empty.tif", "-o", "empty.tif", "--overwrite"
    )
    assert "mixed up with the input empty.tif" in done.stderr
    process_phase(tmp_path, "a.tif", "b.tif", "-o", "out.tif")
    assert (tmp_path / "out.part2.tif").exists()
    process_phase(tmp_path, "a.tif", "-o", "out.tif", "--overwrite")
    assert [path.name for path in tmp_path.glob("out*")] == ["out.tif"]


def test_a_recording_keeps_its_streams_and_its_settings_to_itself(tmp_path, start):
    for name in ("a.npy", "b.npy"):
        np.save(tmp_path / name, np.ones((20, 8, 9), np.float32))
    process_phase(tmp_path, "a.npy", "b.npy", "-o", "two.zarr", "--sign", "-1")
    start("send", tmp_path / "two.zarr", "--lossless", "--to", endpoint := free_endpoint())
    with Receiver(endpoint, lossless=True) as receiver:
        stamps = [frame.stamp for frame in iter(lambda: receiver.receive(60), None)]
    assert [stamp.sequence for stamp in stamps] == [*range(20)] * 2
    assert len({stamp.stream for stamp in stamps}) == 2
    process_phase(tmp_path, "two.zarr", "a.npy", "-o", "out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        metadata = json.loads(str(saved["metadata"]))
    changes = {
        n: f["from_here"]["settings"] for n, f in enumerate(metadata["frames"]) if "from_here" in f
    }
    assert (metadata["settings"]["sign"], changes) == (-1, {40: {"denoise": "none"}})
    refused = process_phase(tmp_path, "two.zarr", "-o", "t.npz", "--transpose")
    assert "without --transpose" in refused.stderr


def test_a_log_comes_with_a_summary_that_counts_what_is_missing(tmp_path):
    np.save(tmp_path / "in.npy", [np.full((20, 20), level) for level in (1, np.nan, 2, 0.3)])
    options = (
        "--denoise",
        "none",
        "--regions",
        '{"a": {"box": [0, 0, 9, 9]}}',
        "--frame-axis",
        "first",
    )
    done = inline("process", "phase", "in.npy", "-o", "a.csv", *options, cwd=tmp_path, check=True)
    (line,) = (each for each in done.stdout.splitlines() if each.startswith("a.mean_rad"))
    assert line.split(maxsplit=4)[1:] == ["1.1", "0.3", "2", "no value in 1 of 4"]
