"""xarray and OME-Zarr readers open a recording from its root."""

import signal
from contextlib import closing

import numpy as np
import pytest
import xarray
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models import open_ome_zarr
from support import bump, in_background, wait_until

from fringeline import Frame, Pipeline, Recording, Result, Stamp, record
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap
from fringeline.simulate.holograms import hologram
from fringeline.store.recording import series, writer
from fringeline.store.recording.format import Entry
from fringeline.store.recording.writer import Writer

START_NS = 1_800_000_000_123_456_789


def first_image(path):
    """Return what `ome-zarr` shows, once `ome-zarr-models` has found the metadata valid."""
    (image, *_) = open_ome_zarr(zarr.open_group(path, mode="r")).ome_attributes.multiscales
    (node,) = Reader(parse_url(path))()
    assert node.metadata["name"] == image.name
    units = [axis.get("unit") for axis in node.metadata["axes"]]
    scale = node.metadata["coordinateTransformations"][0][0]["scale"]
    return image.name, np.asarray(node.data[0]), units, scale


def entry(n, side=4, **numbers):
    pixels, stamp = np.full((side, side), n, "f4"), Stamp("a", n, START_NS + n * 10**7)
    return Entry(Frame(pixels, stamp), Result({"sum": pixels}, stamp=stamp, numbers=numbers))


def test_the_root_has_arrays_times_scales_units_and_numbers(tmp_path):
    def own(result):
        top = float(result["unwrapped"].max())
        return {"top_rad": top, "x": 7, "time": result["wrapped"][0], "cell.mass_pg": 2 * top}

    pixels = [hologram(bump((96, 128)) + n) for n in range(9)]
    pixels[4] = 0 * pixels[4]
    frames = [Frame(p, Stamp("a", 5 + n, START_NS + n * 20_000_000)) for n, p in enumerate(pixels)]
    choices = {"record_every": 2, "record_compression": "zstd"}
    pipeline = Pipeline("holo", stages=[own], denoise="none", pixel_um=0.5, **choices)
    with record(pipeline, path := tmp_path / "a.zarr") as process:
        results = [process(frame) for frame in frames[:4] + frames[5:]][::2]
    data, step = xarray.open_dataset(path, engine="zarr"), results[0].info["pixel_um"]
    assert data.load().identical(xarray.open_zarr(path).load())
    assert (data.unwrapped.dims, data.raw.dims) == (("t", "y", "x"), ("t", "y_raw", "x_raw"))
    np.testing.assert_array_equal(data.unwrapped, [result["unwrapped"] for result in results])
    assert data.unwrapped.time.values.astype("i8").tolist() == [r.stamp.time_ns for r in results]
    assert data.t.values.tolist() == [0, 0.04, 0.1, 0.14]
    assert data.sequence.values.tolist() == [5, 7, 10, 12]
    assert (data.y[1], data.x[1], data.x_raw[-1]) == (*step, 63.5)
    assert data.top_rad.values.tolist() == [result.numbers["top_rad"] for result in results]
    units = [data[name].units for name in ("unwrapped", "t", "x", "top_rad", "cell.mass_pg")]
    assert units == ["rad", "s", "micrometer", "rad", "pg"]
    assert (data["_x"].values.tolist(), data["_time"].ndim) == ([7] * 4, 3)
    np.testing.assert_equal(dict(Recording(path).result(3)), dict(results[3]))
    name, stack, units, scale = first_image(path)
    assert (name, units) == ("unwrapped", ["second", "micrometer", "micrometer"])
    assert scale == pytest.approx([0.04, *step])
    np.testing.assert_array_equal(stack, data.unwrapped)


def test_each_size_is_there_and_the_first_measurement_is_the_image(tmp_path):
    frames = [np.zeros((64, 64), "u1"), *(hologram(bump((n, n))) for n in (96, 96, 128))]
    with record(Pipeline("holo", denoise="none"), path := tmp_path / "a.zarr") as process:
        results = [process(frame) for frame in frames]
    data = xarray.open_zarr(path)
    assert [data[t].values.tolist() for t in ("t", "t_2", "t_3")] == [[0], [1, 2], [3]]
    assert (data.t.units, "time" in data, "x_2" in data.coords) == ("frame", False, False)
    assert data[f"flag.{min(results[0].flags)}"].values.tolist() == [True]
    np.testing.assert_array_equal(data.unwrapped_3[0], results[3]["unwrapped"])
    name, stack, units, _ = first_image(path)
    assert (name, len(stack), units) == ("unwrapped_2", 2, [None] * 3)


def test_the_root_stays_small_however_often_the_size_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PARTS_LISTED", 2)
    with closing(Writer(path := tmp_path / "a.zarr", {})) as writing:
        for n in range(5):
            writing.write(entry(n, 4 + n % 2))
    data = xarray.open_zarr(path)
    assert (set(data), data.parts) == ({"raw", "sum", "raw_2", "sum_2"}, 5)
    assert zarr.open_array(path / "sum_5", mode="r")[0, 0, 0] == 4


def test_a_growing_recording_opens_whole_at_any_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "ANNOUNCE_EVERY_S", 0.01)
    monkeypatch.setattr(series, "_VALUES_IN_CHUNK", 16)
    entries = [entry(n, **({"late/one": n} if n >= 40 else {})) for n in range(90)]
    with closing(Writer(path := tmp_path / "a.zarr", {})) as writing:
        writing.write(entries[0])
        rest = in_background(list, map(writing.write, entries[1:]))
        while not rest.done():
            data = xarray.open_dataset(path, engine="zarr")
            assert data.sequence.values.tolist() == list(range(data.sizes["t"]))
            assert data["sum"][-1, 0, 0] == data.sequence[-1]
        rest.result()
    late = xarray.open_zarr(path).late_one.dropna("t")
    assert late.values.tolist() == late.sequence.values.tolist() == list(range(40, 90))


def test_a_running_and_then_killed_recording_opens(start, tmp_path):
    endpoint, path = free_endpoint(), tmp_path / "a.zarr"
    np.save(tmp_path / "in.npy", [wrap(bump((32, 32)) + n * np.pi / 4) for n in range(8)])
    start("send", tmp_path / "in.npy", "--to", endpoint, "--loop", "--fps", 40)
    choices = "--record-every 3 --record-compression lz4 --denoise none --pixel-um 2"
    run = start("run", "phase", "--from", endpoint, "--record", path, *choices.split())
    wait_until(lambda: (path / "frames.jsonl").exists(), 120)
    wait_until(lambda: (path / "frames.jsonl").read_bytes().count(b"\n") > 10, 120)
    wait_until(lambda: xarray.open_zarr(path).sizes.get("t", 0) > 1, 120)
    assert first_image(path)[0] == "unwrapped"
    run.send_signal(signal.SIGKILL)
    run.wait(30)
    data, recording = xarray.open_zarr(path).load(), Recording(path)
    last = recording.result(data.sizes["t"] - 1)
    assert (data.time[-1].item(), recording.damage) == (last.stamp.time_ns, [])
    np.testing.assert_array_equal(data.unwrapped[-1], last["unwrapped"])
    _, stack, units, scale = first_image(path)
    # The kill may fall between an array's new length and the root's copy of it.
    np.testing.assert_array_equal(stack[-1], recording.result(len(stack) - 1)["unwrapped"])
    np.testing.assert_array_equal(stack[: data.sizes["t"]], data.unwrapped)
    assert (units[0], scale[1:]) == ("second", [2, 2])
