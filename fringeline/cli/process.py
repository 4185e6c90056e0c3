"""Process files."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fringeline.cli import options
from fringeline.cli.pipeline_options import (
    Config,
    Mode,
    SettingOptions,
    Stages,
    gather,
    load_stages,
)
from fringeline.common.errors import FringelineError, needs_extra
from fringeline.pipeline.mode import mode_named
from fringeline.pipeline.settings import BackgroundSettings

log = logging.getLogger(__name__)


def process(
    mode: Mode,
    /,
    *inputs: Path,
    output: options.Output,
    array: str | None = None,
    limits: tuple[float, float] | None = None,
    workers: options.Count = None,
    scheduler: str | None = None,
    separate: bool = False,
    overwrite: options.Overwrite = False,
    stage: Stages = None,
    config: Config = None,
    reading: options.FileOptions = None,
    settings: SettingOptions = None,
) -> None:
    """Process files or replay recordings. Each folder, stack or numbered series is one stream.

    Parameters
    ----------
    mode
        What the frames are.
    inputs
        Images, stacks, folders or recordings.
    output
        An .npz file with each array as (frames, rows, columns), a .tif for Fiji, a .zarr, a .csv
        log of the numbers, .png pictures or an .mp4 movie.
    array
        The array that pictures show, such as amplitude. By default it is the measurement.
    limits
        LOW HIGH, the colour range of pictures. By default it holds the trusted pixels.
    workers
        Use this many Dask workers on this machine. An interrupted run resumes.
    scheduler
        Use the Dask cluster at this address. An interrupted run resumes.
    separate
        Make each file a stream of its own, even if it is one of a numbered series.
    """
    from fringeline.acquire.files import open_sources
    from fringeline.common.scratch import discard, resume_folder
    from fringeline.pipeline.core import Pipeline
    from fringeline.run import batch, cluster, replay
    from fringeline.run.digest import Digest
    from fringeline.store.output import PICTURES, check_output, write_results
    from fringeline.store.pictures import Look, picture_paths
    from fringeline.store.recording.reader import Recording

    if not inputs:
        raise FringelineError("Name at least one file or folder to process.")
    if workers and scheduler:
        raise FringelineError("Give --workers or --scheduler, not both.")
    if (array or limits) and output.suffix.lower() not in PICTURES:
        raise FringelineError("--array and --limits are for pictures: a .png or an .mp4 output.")
    given, look = gather(settings, config), Look(array, limits)
    check_output(output, overwrite, [*inputs, *filter(None, [given.get("background")])])
    # With a key of its own, the background is another array of a file that holds a frame too.
    shared = given.get("background_key") not in (None, reading.key if reading else None)
    background = (
        None if shared else BackgroundSettings.out_of(mode_named(mode).parse(given)).background
    )
    in_sets = mode_named(mode).most_in_set > 1
    sources = open_sources(
        inputs, reading, background=background, separate=separate, in_sets=in_sets
    )
    total, results, flags = sum(map(len, sources)), 0, Counter[str]()
    first, start = sources[0], {}
    if total == 1 and background and background.resolve() == inputs[0].resolve():
        log.warning("The frame is its own background. --background-key picks another array.")
    if isinstance(first, Recording) and first.about["mode"] == mode:
        start = replay.recorded_settings(*first.snapshot(0))
    for source in sources:
        if isinstance(source, Recording) and source.about.get("stages") and not stage:
            names = ", ".join(source.about["stages"])
            log.warning(
                "%s had stages of its own (%s). Give them with --stage.", source.folder, names
            )
    resume, digest = resume_folder(output), Digest()
    with ExitStack() as stack:
        stages, remote = load_stages(stage), None
        reading = reading if "background" in given else None
        pipeline = stack.enter_context(
            Pipeline(mode, stages=stages, reading=reading, **start | given)
        )
        if workers or scheduler:
            with needs_extra("cluster"):
                remote = stack.enter_context(cluster.cluster(scheduler, workers, resume))
        entries = batch.process_all(pipeline, sources, given, remote)

        def counted() -> Iterator[Any]:
            nonlocal total, results
            expected, total = total, 0  # a damaged recording gives fewer frames than it has places
            with options.progress_bar() as bar:
                for entry in bar.track(entries, expected, description="Processing"):
                    total += 1
                    results += bool(entry.result)
                    flags.update(entry.result.flags)
                    digest.add(entry.result.numbers)
                    yield entry

        layout = pipeline.plan.mode.layout
        drawn = write_results(output, counted(), pipeline.describe(), layout, overwrite, look)
    discard(resume)
    for flag, count in sorted(flags.items()):
        log.warning("%d of %d frames flagged %s. %s.", count, total, flag, layout.explain(flag))
    recorded = output.suffix.lower() == ".zarr"  # which keeps each frame of a set
    total = batch.frames_kept(pipeline, output, total if recorded else results)
    paths = picture_paths(output, drawn or results)
    where = f"{paths[0]} ... {paths[-1].name}" if len(paths) > 1 else output
    print(f"Wrote {total} {'frame' if total == 1 else 'frames'} to {where}.")
    for line in digest.lines() if output.suffix.lower() == ".csv" else ():
        print(line)
