"""No output replaces what appeared meanwhile, and nothing hidden outlives its process."""

import errno
import os
import time
from contextlib import closing

import numpy as np
import pytest

from fringeline import Frame, FringelineError, Recording, Result
from fringeline.common.atomic import NameTaken, saving
from fringeline.common.layout import Layout
from fringeline.common.scratch import RESUME_DAYS, clear_leftovers, scratch, using
from fringeline.store.output import check_output, write_results
from fringeline.store.recording.format import Entry
from fringeline.store.recording.writer import Writer


def entry(side):
    pixels = np.ones((side, side), np.float32)
    return Entry(Frame(pixels), Result({"unwrapped": pixels}))


def entries(meanwhile, sides=(4,)):
    yield from map(entry, sides)
    meanwhile()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(params=["links", "no links"])
def folder(request, tmp_path, monkeypatch):
    def refuse(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)
    return tmp_path


@pytest.mark.parametrize(
    ("output", "sides", "appears", "kept"),
    [
        ("o.npz", (4,), "o.npz", ["o-1.npz"]),
        ("o.zarr", (4,), "o.zarr", ["o-1.zarr"]),
        ("o.tif", (4, 5), "o.tif", ["o-1.part2.tif", "o-1.tif"]),
        ("o.tif", (4, 5), "o.part2.tif", ["o-1.part2.tif", "o-1.tif"]),
        ("o.tif", (4,), "o.part2.tif", ["o-1.tif"]),
    ],
)
def test_what_appeared_meanwhile_and_the_finished_work_are_both_kept(
    output, sides, appears, kept, folder
):
    frames = entries(lambda: (folder / appears).write_text("precious"), sides)
    with pytest.raises(NameTaken, match=kept[-1]):
        write_results(folder / output, frames, {}, Layout(), overwrite=False)
    assert (folder / appears).read_text() == "precious"
    assert names(folder) == [*kept, appears]
    assert all((folder / name).stat().st_size for name in kept)


@pytest.mark.parametrize("output", ["o.zarr", "o.npz"])
def test_overwrite_spares_a_folder_that_appeared_meanwhile(output, tmp_path):
    with pytest.raises(NameTaken):
        write_results(
            tmp_path / output, entries((tmp_path / output).mkdir), {}, Layout(), overwrite=True
        )
    assert names(tmp_path / output) == []


def test_overwrite_replaces_a_recording_only_once_its_writer_is_done(tmp_path):
    path, writers = tmp_path / "o.zarr", []
    with pytest.raises(NameTaken):
        write_results(
            path, entries(lambda: writers.append(Writer(path, {}))), {}, Layout(), overwrite=True
        )
    with closing(writers[0]) as writer:
        writer.write(entry(9))
        with pytest.raises(FringelineError, match="still being written"):
            check_output(path, True, [])
    assert Recording(path).frame(0).pixels.shape == (9, 9)
    check_output(path, True, [])
    write_results(path, [entry(4)], {}, Layout(), overwrite=True)
    assert Recording(path).frame(0).pixels.shape == (4, 4)
    assert names(tmp_path) == ["o-1.zarr", "o.zarr"]


def test_files_of_one_output_get_their_names_together(folder):
    def save():
        with saving(folder / "m.onnx") as draft:
            for path in (draft, draft.with_suffix(".curves.png")):
                path.write_text("new")

    save()
    (folder / "m.curves.png").unlink()
    with pytest.raises(NameTaken):
        save()
    assert names(folder) == ["m-1.curves.png", "m-1.onnx", "m.onnx"]


def test_only_resume_folders_that_are_long_unused_are_cleared(tmp_path):
    old, recent, live = (tmp_path / f".{name}.npz.resume" for name in ("old", "recent", "live"))
    for each in (old, recent, live):
        each.mkdir()
    with using(live), scratch(tmp_path) as work:
        for each in (old, live, work.parent):
            os.utime(each, (time.time() - (RESUME_DAYS + 1) * 86400,) * 2)
        clear_leftovers(tmp_path)
        assert work.exists()
    assert names(tmp_path) == [live.name, recent.name]
