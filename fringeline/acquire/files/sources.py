"""From the paths that a user names to streams of frames."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fringeline.acquire.files.folders import (
    frames_in,
    without_background,
    without_outputs,
    without_sidecars,
)
from fringeline.acquire.files.labels import unlabelled
from fringeline.acquire.files.micromanager import is_separate_image
from fringeline.acquire.files.names import in_order, series_of
from fringeline.acquire.files.readers import kind_of, open_images
from fringeline.acquire.files.stack import Files, Origin, Stack, chain_stacks, stacks_of, text_of
from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.store.recording.reader import Recording, is_recording, open_recording

log = logging.getLogger(__name__)


def open_stack(path: Path, options: ReadOptions | None = None, *, lenient: bool = False) -> Stack:
    """Open all the frames of a file, folder or recording.

    Parameters
    ----------
    path
        A folder is one stack, in the order of the numbers in its files' names. Several stage
        positions follow one another.
    options
        What the files cannot say for themselves.
    lenient
        The options were given for other files, so a channel, position or z plane is picked only
        where there are several.

    Returns
    -------
    Stack
        The frames, as 2-D arrays that are read when they are asked for.

    Raises
    ------
    FringelineError
        If a file is damaged or ambiguous. The message names the file.
    """
    if not is_recording(path):
        return chain_stacks(
            text_of(path), _positions(path, options or ReadOptions(), None, lenient)
        )
    recording, name = open_recording(path), text_of(path)
    return Stack(
        name,
        len(recording),
        lambda: (frame.pixels for frame in recording),
        lambda: (Origin(name, index) for index in range(len(recording))),
    )


def open_source(path: Path, options: ReadOptions | None = None) -> Stack | Recording:
    """Open a file or folder as one stream, or a recording with the streams that it has.

    Parameters
    ----------
    path, options
        As for `open_stack`.

    Returns
    -------
    Stack or Recording

    Raises
    ------
    FringelineError
        As `open_stack` does, and if there are several stage positions and none was picked.
    """
    first, *others = open_sources([path], options)
    if others:
        raise FringelineError(f"{path} has {len(others) + 1} positions; pick one with --position.")
    return first


def open_sources(
    paths: Sequence[Path],
    options: ReadOptions | None = None,
    *,
    background: Path | None = None,
    separate: bool = False,
    in_sets: bool = False,
) -> list[Stack | Recording]:
    """Open files, folders and recordings as streams.

    Parameters
    ----------
    paths
        Each is a stream, and so is each stage position. Numbered single frames of one series, and
        the files of one acquisition, are joined and sorted as their folder would be.
    options
        What the files cannot say for themselves.
    background
        A file that is no frame, even if it is among `paths` or in one of the folders.
    separate
        Join no files.
    in_sets
        One frame gives no result. All single frames are then joined, and an order that is not that
        of their names is kept.

    Returns
    -------
    list of Stack or Recording
        In the order in which each stream's first file was named.

    Raises
    ------
    FringelineError
        If a file is damaged or ambiguous. The message names the file.
    """
    options = options or ReadOptions()
    paths = without_sidecars(without_background(paths, background))
    if options.key is None and options.channel is None:  # these would pick one of a result's arrays
        paths = without_outputs(paths)
    files = {path: open_images(path, options) for path in paths if not path.is_dir()}
    groups = {} if separate else _groups(files)
    single = [path for path, images in files.items() if images.count == 1]
    if in_sets and not separate and len(single) > 1 and not groups.keys() >= set(single):
        groups |= dict.fromkeys(single, single)
    sources: list[Stack | Recording] = []
    for path in paths:
        if is_recording(path):
            if options.transpose:
                raise FringelineError(
                    f"{path} is a recording, which is replayed without --transpose."
                )
            sources.append(open_recording(path))
        elif path.is_dir():
            sources += _positions(path, options, background)
        elif path not in groups:
            sources += stacks_of(str(path), {path: files[path]}, options)
        elif group := groups[path]:
            chosen = in_sets and group not in (sorted(group), sorted(group, key=_as_a_shell_sorts))
            order = group if chosen else in_order(group)
            sources += _join({each: files[each] for each in order}, options)
            group.clear()  # its other files share this list
    return sources


def _as_a_shell_sorts(path: Path) -> str:
    return re.sub(r"[\W_]", "", str(path)).casefold()


def _positions(
    path: Path, options: ReadOptions, background: Path | None, lenient: bool = False
) -> list[Stack]:
    paths = frames_in(path, background) if path.is_dir() else [path]
    files = {each: open_images(each, options) for each in paths}
    stacks = stacks_of(str(path), files, options, lenient)
    if len(files) > 1 and not any(each.acquisition or each.instance for each in files.values()):
        _warn_of_strangers(path, paths, stacks)
    return stacks


def _warn_of_strangers(folder: Path, paths: list[Path], stacks: list[Stack]) -> None:
    """A dark frame or a second series passes for frames, and only the user can tell."""
    series = dict(zip(map(text_of, paths), series_of(paths), strict=True))
    if len(set(series.values())) in (1, len(series)):
        return
    for stack in stacks:
        examples = {series[origin.file]: Path(origin.file).name for origin in stack.origins()}
        if len(examples) > 1:
            log.warning(
                "%s: files of %d series, such as %r and %r, are read as one stream. If they do"
                " not belong together, name the files instead of their folder.",
                *(folder, len(examples), *list(examples.values())[:2]),
            )
            return


def _groups(files: Files) -> dict[Path, list[Path]]:
    """Return, for each file that belongs with others, the list of them all."""
    groups: dict[object, list[Path]] = {}
    stated = Counter(images.instance.series for images in files.values() if images.instance)
    for (path, images), series in zip(files.items(), series_of(unlabelled(files)), strict=True):
        if images.acquisition or images.count == 1:
            name = "Micro-Manager" if is_separate_image(path) else images.acquisition or series
            if images.instance and (uid := images.instance.series) and stated[uid] > 1:
                name = "DICOM"  # its series are told apart as they are in a folder
            groups.setdefault((path.parent.resolve(), kind_of(path), name), []).append(path)
    return {path: group for group in groups.values() if len(group) > 1 for path in group}


def _join(files: Files, options: ReadOptions) -> list[Stack]:
    first, *_, last = files
    log.info(
        "Joined %d files, from %r to %r, as one series. If they are unrelated, give --separate.",
        *(len(files), first.name, last.name),
    )
    return stacks_of(f"{first} to {last.name}", files, options)
