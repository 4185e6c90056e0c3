"""A source, a pipeline and the viewer together."""

import logging
from pathlib import Path

from fringeline.cli import options
from fringeline.cli.pipeline_options import (
    Config,
    DemoName,
    Mode,
    SettingOptions,
    Stages,
    gather,
    load_stages,
)
from fringeline.cli.run import check_outputs, conclude
from fringeline.modes import DEFAULT
from fringeline.viewer.launch import has_display

log = logging.getLogger(__name__)
_HEADLESS_FRAMES = 200


def demo(
    name: DemoName = DEFAULT,
    /,
    *,
    headless: bool = False,
    frames: options.Count = None,
    layout: options.LayoutName = None,
    screenshot: Path | None = None,
    report: Path | None = None,
    log_path: options.LogFile = None,
    overwrite: options.Overwrite = False,
    stage: Stages = None,
    config: Config = None,
    settings: SettingOptions = None,
) -> None:
    """Run the simulator, the pipeline and the viewer together.

    Parameters
    ----------
    name
        What to simulate: a mode's usual frames, a rough plate's deformation, or an OCT volume.
    headless
        Open no window.
    frames
        Stop after this many. By default: when the window closes, or after 200 without one.
    screenshot
        Save the viewer's window to this PNG file.
    report
        Write the run's counts and latencies to this JSON file.
    """
    from fringeline.pipeline.core import Pipeline
    from fringeline.pipeline.mode import demos
    from fringeline.run.player import Player, stored_frames
    from fringeline.run.together import Together

    check_outputs(overwrite, screenshot, report, log_path)
    headless = _is_headless(headless)
    frames = frames or (_HEADLESS_FRAMES if headless else None)
    mode, shown = demos()[name]
    given = dict(shown.settings) | gather(settings, config)
    together = Together(headless, frames, screenshot, log_path, overwrite, layout=layout)
    with Pipeline(mode, stages=load_stages(stage), **given) as pipeline:
        figures = together.run(pipeline, Player(stored_frames(f"simulator:{name}", True, None)))
    conclude(figures, report, overwrite)


def live(
    mode: Mode,
    source: options.Source,
    /,
    *,
    loop: options.Loop = False,
    fps: options.Rate = None,
    headless: bool = False,
    frames: options.Count = None,
    layout: options.LayoutName = None,
    screenshot: Path | None = None,
    record: Path | None = None,
    record_folder: Path = Path(),
    report: Path | None = None,
    log_path: options.LogFile = None,
    overwrite: options.Overwrite = False,
    stage: Stages = None,
    config: Config = None,
    camera: options.CameraOptions = options.AS_IT_IS,
    reading: options.FileOptions = None,
    settings: SettingOptions = None,
) -> None:
    """Run a camera or files, the pipeline and the viewer together, until the window is closed.

    Parameters
    ----------
    mode
        What the frames are.
    fps
        Frames a second; 0 is no limit. By default 40, but no limit for a camera.
    headless
        Open no window.
    frames
        Stop after this many processed frames.
    screenshot
        Save the viewer's window to this PNG file, and end.
    record
        Record raw frames and results to this new .zarr folder.
    record_folder
        Where recordings and settings go that are saved from the viewer.
    report
        Write the run's counts and latencies to this JSON file.
    """
    from fringeline.acquire.cameras.process import CameraProcess
    from fringeline.pipeline.core import Pipeline
    from fringeline.pipeline.mode import mode_named
    from fringeline.run.player import Player, stored_frames
    from fringeline.run.together import Together

    check_outputs(overwrite, screenshot, report, log_path, record=record)
    (kind, _, which), wanted = source.partition(":"), camera.of(source, reading)
    given, headless = gather(settings, config), _is_headless(headless)
    sending: Player | CameraProcess
    if wanted:
        sending = CameraProcess(kind, which, wanted, fps)
    else:
        # The window's controls act on the next frame, so a still picture has to keep coming.
        looked_at = not (headless or log_path or record)
        still = looked_at * mode_named(mode).sets(mode_named(mode).parse(given)).size
        once = not loop and kind != "simulator"
        sending = Player(stored_frames(source, loop, reading, still), fps, every=once)
    outputs = screenshot, log_path, overwrite, record, record_folder
    together = Together(headless, frames, *outputs, layout=layout, title=source)
    with Pipeline(mode, stages=load_stages(stage), reading=reading, **given) as pipeline:
        figures = together.run(pipeline, sending)
    conclude(figures, report, overwrite)


def _is_headless(asked: bool) -> bool:
    if not (asked or has_display()):
        log.info("No display was found, so this runs headless.")
    return asked or not has_display()
