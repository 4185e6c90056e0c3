"""Writer.sync flushes everything that changed, and nothing else."""

import os

import numpy as np
import pytest

from fringeline.common.messages import Frame, Result, Stamp
from fringeline.store.recording import writer as writer_module
from fringeline.store.recording.format import Entry, Snapshot
from fringeline.store.recording.writer import Writer


def entry(number, size=8, snapshot=None):
    pixels, stamp = np.full((size, size), number, np.uint8), Stamp("a", number, 0)
    result = Result({"unwrapped": pixels.astype(np.float32)}, set(), {}, {}, stamp)
    return Entry(Frame(pixels, stamp), result, snapshot)


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were flushed, in order."""
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(writer_module, "ANNOUNCE_EVERY_S", np.inf)
    return inodes


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync folders")
def test_sync_covers_every_file_and_folder_with_the_log_last(tmp_path, synced):
    writer = Writer(tmp_path / "r.zarr", {})
    writer.write(entry(0, snapshot=Snapshot({}, b"state", {"background": b"pixels"})))
    for number in range(1, 72):  # a second shard, then a second part
        writer.write(entry(number, 8 if number < 70 else 16))
    writer.sync()
    stored = (path for path in (tmp_path, *tmp_path.rglob("*")) if path.suffix != ".lock")
    assert {path.stat().st_ino for path in stored} == set(synced)
    assert synced[-1] == (writer.folder / "frames.jsonl").stat().st_ino
    writer.close()


def test_sync_touches_only_what_changed(tmp_path, synced):
    writer = Writer(tmp_path / "r.zarr", {})
    writer.write(entry(0))
    writer.sync()
    synced.clear()
    writer.sync()
    assert not synced
    writer.write(entry(1))
    writer.sync()
    names = "raw/c.0.0.0", "unwrapped/c.0.0.0", "frames.jsonl"
    assert sorted(synced) == sorted((writer.folder / name).stat().st_ino for name in names)
    writer.close()  # its new metadata must not take the place of synced files unflushed
    assert (writer.folder / "raw/zarr.json").stat().st_ino in synced
