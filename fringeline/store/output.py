"""Write results to a file without holding them in memory."""

import glob
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count, takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fringeline.common.atomic import check_writable, drafting, publish
from fringeline.common.errors import FringelineError
from fringeline.common.layout import Layout
from fringeline.common.messages import Result
from fringeline.common.scratch import in_use
from fringeline.common.text import storable
from fringeline.store.exports import OWN_FILE, write_npz, write_tiff
from fringeline.store.recording.format import Entry
from fringeline.store.recording.reader import is_recording
from fringeline.store.recording.whole import write_recording
from fringeline.store.spool import Spool

log = logging.getLogger(__name__)
FORMAT = 1
_SIZES_NAMED = 6  # in one message, which should stay a line or two


def _later_parts(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}.part{n}") for n in count(2))


def _written_parts(path: Path) -> list[Path]:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return []
    parts = list(takewhile(Path.exists, _later_parts(path)))
    patterns = (f"{glob.escape(part.stem)}{OWN_FILE}*{path.suffix}" for part in (path, *parts))
    return parts + [own for pattern in patterns for own in path.parent.glob(pattern)]


def check_output(path: Path, overwrite: bool, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that cannot or must not be written, before any work is done."""
    target = path.resolve()
    for source in (Path(each).resolve() for each in inputs):
        part = source.parent == target.parent and source.name.startswith(
            (f"{target.stem}.part", target.stem + OWN_FILE)
        )
        if source.is_relative_to(target) or target.parent == source or part:
            raise FringelineError(f"{path} would get mixed up with the input {source.name}.")
    if path.suffix.lower() not in (".npz", ".tif", ".tiff", ".zarr"):
        raise FringelineError(f"The output must be .npz, .tif or .zarr, not {path.name}.")
    for each in (path, *_written_parts(path)):
        check_writable(each, overwrite)
    if refusal := _why_kept(path):
        raise FringelineError(f"{path} {refusal}, so it is not replaced.")


def _why_kept(path: Path) -> str | None:
    """Return why even --overwrite must leave `path` alone, if it must."""
    if not path.is_dir():
        return None
    if in_use(path):
        return "is still being written"
    if not (is_recording(path) and path.suffix.lower() == ".zarr"):
        return "is a folder, and no recording"
    return None


def write_results(
    path: Path, entries: Iterable[Entry], about: dict[str, Any], layout: Layout, overwrite: bool
) -> None:
    """Write results as .npz, .tif or .zarr, whole or not at all.

    After a change of size, arrays end in _2, _3 and so on, and TIFF files in .part2.tif.

    Parameters
    ----------
    path
        The output, which `check_output` has accepted.
    entries
        The frames with their results.
    about, layout
        The pipeline's description, and what its mode declares.
    overwrite
        Whether to replace an earlier output.

    Raises
    ------
    NameTaken
        If something that may not be replaced has taken the name. The output then has another.
    """
    with drafting(path) as draft:
        if path.suffix.lower() == ".zarr":
            write_recording(draft, entries, about, layout)
            overwrite = overwrite and path.exists() and not _why_kept(path)
        else:
            _export(draft, entries, about, layout)
        publish(draft, path, overwrite, _written_parts)


def _export(path: Path, entries: Iterable[Entry], about: dict[str, Any], layout: Layout) -> None:
    npz = path.suffix.lower() == ".npz"
    with ExitStack() as open_files:
        spool = Spool(
            open_files.enter_context(TemporaryFile(dir=path.parent)), layout, one_scale=not npz
        )
        changes: dict[int, dict[str, Any]] = {}
        for result in _noting_changes(entries, about, changes):
            spool.add(result)
        if not spool.frames:
            raise FringelineError("The frames gave no result: there are too few for one set.")
        for place in changes.keys() - {len(spool.frames)}:
            spool.frames[place]["from_here"] = changes[place]
        if len(spool.parts) > 1:
            sizes = ["x".join(map(str, part.grid)) for part in spool.parts]
            forms = {item for part in spool.parts for item in part.forms.items()}
            varying = [n for n, kinds in Counter(name for name, _ in forms).items() if kinds > 1]
            sizes = varying if varying and len(set(sizes)) == 1 else sizes
            log.warning(
                "The results differ in size, scale or type (%s), so they are in %d numbered parts.",
                ", ".join(sizes[:_SIZES_NAMED] + ["..."] * (len(sizes) > _SIZES_NAMED)),
                len(sizes),
            )
        told = (text for frame in spool.frames for text in frame["info"].get("warnings", ()))
        notes = {
            "layout": layout.as_json,
            "warnings": list(dict.fromkeys(told)),
            "frames": spool.frames,
        }
        metadata = json.dumps(storable({"format": FORMAT, **about, **notes}))
        if npz:
            write_npz(path, spool, metadata)
        else:
            for each, part in zip(chain([path], _later_parts(path)), spool.parts, strict=False):
                write_tiff(each, spool, part, metadata)


def _noting_changes(
    entries: Iterable[Entry], about: dict[str, Any], changes: dict[int, dict[str, Any]]
) -> Iterator[Result]:
    """Yield the results. A recording brings its own settings, and may change them on its way."""
    place = 0
    for entry in entries:
        if entry.snapshot and entry.snapshot.about != about:
            changes[place] = about = entry.snapshot.about
        if entry.result:
            place += 1
            yield entry.result
