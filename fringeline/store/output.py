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
from fringeline.store.log import Log
from fringeline.store.pictures import (
    NUMBERED,
    Look,
    no_such_array,
    write_pictures,
    written_pictures,
)
from fringeline.store.recording.format import Entry
from fringeline.store.recording.reader import is_recording
from fringeline.store.recording.whole import write_recording
from fringeline.store.spool import Spool

log = logging.getLogger(__name__)
FORMAT = 1
PICTURES = ".png", ".mp4"
_SIZES_NAMED = 6  # in one message, which should stay a line or two


def _later_parts(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}.part{n}") for n in count(2))


def _written_parts(path: Path) -> list[Path]:
    if path.suffix.lower() == ".png":
        return written_pictures(path)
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
            (f"{target.stem}.part", target.stem + OWN_FILE, target.stem + NUMBERED)
        )
        if source.is_relative_to(target) or target.parent == source or part:
            raise FringelineError(f"{path} would get mixed up with the input {source.name}.")
    if path.suffix.lower() not in (".npz", ".tif", ".tiff", ".zarr", ".csv", *PICTURES):
        raise FringelineError(
            f"The output must be .npz, .tif, .zarr, .csv, .png or .mp4, not {path.name}."
        )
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
    path: Path,
    entries: Iterable[Entry],
    about: dict[str, Any],
    layout: Layout,
    overwrite: bool,
    look: Look | None = None,
) -> int | None:
    """Write results as .npz, .tif, .zarr, .png or .mp4, whole or not at all; or row by row as .csv.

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
    look
        What pictures show.

    Returns
    -------
    int or None
        The number of pictures, if the output has any. A projection is drawn once for each volume.

    Raises
    ------
    NameTaken
        If something that may not be replaced has taken the name. The output then has another.
    """
    if path.suffix.lower() == ".csv":
        _write_log(path, _results(entries), overwrite)
        return None
    drawn = None
    with drafting(path) as draft:
        if path.suffix.lower() == ".zarr":
            write_recording(draft, entries, about, layout)
            overwrite = overwrite and path.exists() and not _why_kept(path)
        elif path.suffix.lower() in PICTURES:
            look, declared = look or Look(), [output.name for output in layout.outputs]
            if look.array and look.array not in declared and not about.get("stages"):
                raise no_such_array(look.array, declared)  # now, and not after all the work
            drawn = write_pictures(draft, _results(entries), layout, look)
        else:
            _export(draft, entries, about, layout)
        publish(draft, path, overwrite, _written_parts)
    return drawn


def _results(entries: Iterable[Entry]) -> Iterator[Result]:
    """Yield the results, of which there must be one. A frame of an incomplete set has none."""
    results = (entry.result for entry in entries if entry.result)
    if (first := next(results, None)) is None:
        raise FringelineError("The frames gave no result: there are too few for one set.")
    yield first
    yield from results


def _write_log(path: Path, results: Iterator[Result], overwrite: bool) -> None:
    first = next(results)  # a run that cannot even start leaves an earlier log alone
    with Log(path, overwrite=overwrite, lossless=True, origins=True) as rows:
        for result in chain([first], results):
            rows.write(result)


def _export(path: Path, entries: Iterable[Entry], about: dict[str, Any], layout: Layout) -> None:
    npz = path.suffix.lower() == ".npz"
    with ExitStack() as open_files:
        spool = Spool(
            lambda: open_files.enter_context(TemporaryFile(dir=path.parent)),
            layout,
            one_scale=not npz,
        )
        changes: dict[int, dict[str, Any]] = {}
        for result in _results(_noting_changes(entries, about, changes)):
            spool.add(result)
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
) -> Iterator[Entry]:
    """Yield the entries. A recording brings its own settings, and may change them on its way."""
    place = 0
    for entry in entries:
        if entry.snapshot and entry.snapshot.about != about:
            changes[place] = about = entry.snapshot.about
        place += bool(entry.result)
        yield entry
