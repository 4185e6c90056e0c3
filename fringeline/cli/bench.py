"""Measure latency."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from cyclopts import Parameter, validators

from fringeline.acquire.options import ReadOptions
from fringeline.cli import options
from fringeline.cli.pipeline_options import Config, Mode, SettingOptions, Stages, gather
from fringeline.cli.run import write_report
from fringeline.common.atomic import check_writable, saving
from fringeline.common.errors import FringelineError
from fringeline.common.hardware import describe_cpu
from fringeline.pipeline.mode import mode_named, simulated_frames
from fringeline.pipeline.settings import Settings, portable

log = logging.getLogger(__name__)
_Above0 = Annotated[float, Parameter(validator=validators.Number(gt=0))]


def bench(
    mode: Mode,
    /,
    *,
    frames: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1000,
    fps: _Above0 = 40,
    budget_ms: _Above0 = 21,
    source: Path | None = None,
    size: tuple[int, int] | None = None,
    quick: bool = False,
    viewer: bool = False,
    record: bool = False,
    report: Path | None = None,
    overwrite: options.Overwrite = False,
    stage: Stages = None,
    config: Config = None,
    reading: options.FileOptions = None,
    settings: SettingOptions = None,
) -> None:
    """Time a pipeline over real sockets. Exits with 1 if p99 is over budget or over 1% are dropped.

    Parameters
    ----------
    mode
        What to time.
    frames
        How many frames to time. In a mode that takes sets of frames, all counts are of sets.
    fps
        The rate at which they are sent.
    budget_ms
        The limit for the 99th percentile from send to result.
    source
        Your own frames: a file, folder or recording. By default they are simulated.
    size
        Rows and columns of the simulated frames.
    quick
        Leave out the search for the highest rate and the largest frame that hold the budget.
    viewer
        Run the viewer alongside.
    record
        Record to a temporary folder meanwhile.
    report
        Write the figures to this JSON file, and a plot beside it as .png.
    """
    from fringeline.run.bench import summary
    from fringeline.run.bench.limits import Search
    from fringeline.run.bench.session import open_session
    from fringeline.viewer.launch import has_display

    if report and report.suffix.lower() == ".png":
        raise FringelineError(f"--report names the JSON file; {report.name} is its plot's name.")
    for path in (report, report.with_suffix(".png")) if report else ():
        check_writable(path, overwrite)
    if viewer and not has_display():
        raise FringelineError("--viewer needs a display.")
    chosen = mode_named(mode).parse(gather(settings, config))
    in_set = mode_named(mode).sets(chosen).size
    images = _frames(mode, source, size, reading, in_set)
    with (
        _standalone(mode, chosen, reading) as values,
        open_session(mode, values, images, viewer, record, stage or (), in_set) as (
            session,
            start_s,
        ),
    ):
        session.burst(min(frames, 10), fps)
        before, outcomes = session.rejected, session.burst(frames, fps)
        rejected = session.rejected - before
        figures = summary.summarise(outcomes, frames, fps)
        busy_ms = sum(ms["p50"] for name, ms in figures["stages_ms"].items() if name != "receive")
        offered = min(1300 / busy_ms, 2000)
        highest = summary.sustained_fps(
            session.burst(max(round(1.5 * offered), 8), offered), offered
        )
        memory_mb, found = round(session.peak_bytes / 1e6), {}
        if not quick:
            log.info("Searching for the highest rate and the largest frame; --quick skips this.")
            search = Search(session, figures, (len(images[0]), images[0].shape[-1]), fps, budget_ms)
            found["highest_rate"] = search.highest_rate(highest)
            found["largest_frame"] = (
                {"not_searched": "--source has one size."}
                if source
                else search.largest_frame(mode_named(mode), in_set)
            )
    dropped = frames - figures["processed"] - rejected
    figures = {
        "format": 1,
        "mode": mode,
        "settings": chosen.chosen(),
        **session.about,
        **figures,
        "received": figures["processed"] + rejected,
        "dropped": max(dropped, 0),
        "rejected": rejected,
        "frame_shape": images[0].shape,
        "fps": fps,
        "budget_ms": budget_ms,
        "sustained_fps": round(highest, 1),
        "cold_start_s": round(start_s, 2),
        **found,
        "memory_mb": memory_mb,
        "hardware": describe_cpu(),
    }
    counted = "frames" if in_set == 1 else "sets"
    title = _print(figures, counted)
    if report:
        with saving(report, overwrite) as draft:
            write_report(draft, figures)
            summary.draw(outcomes, fps, budget_ms, title, draft.with_suffix(".png"))
    if figures["latency_ms"]["p99"] > budget_ms:
        raise FringelineError(
            f"p99 is {figures['latency_ms']['p99']} ms, over the budget of {budget_ms:g} ms."
        )
    if figures["processed"] < 0.99 * frames:
        raise FringelineError(
            f"{frames - figures['processed']} of {frames} {counted} were not processed."
        )


def _frames(
    mode: str,
    source: Path | None,
    size: tuple[int, int] | None,
    reading: ReadOptions | None,
    in_set: int,
) -> list[Any]:
    from fringeline.acquire.files import open_stack
    from fringeline.common.messages import MAX_SIDE

    if source and size:
        raise FringelineError("--size is for simulated frames; --source has its own.")
    if size and not 32 <= min(size) <= max(size) <= MAX_SIDE:
        raise FringelineError(f"--size must be from 32 to {MAX_SIDE} a side, not {size}.")
    images = (
        list(islice(open_stack(source, reading), max(32, in_set)))
        if source
        else simulated_frames(mode, size, max(12, in_set))
    )
    if len(images) < in_set:
        raise FringelineError(f"{source} has {len(images)} frames, and a set takes {in_set}.")
    return images[: len(images) // in_set * in_set]


@contextmanager
def _standalone(
    mode: str, settings: Settings, reading: ReadOptions | None
) -> Iterator[dict[str, Any]]:
    """The settings for a pipeline that works in another folder, and has no reading options."""
    import numpy as np

    from fringeline.pipeline.plan import read_background

    values = portable(settings)
    values.pop("set_start", None)  # the benchmark numbers its own frames
    with TemporaryDirectory() as folder:
        background = read_background(mode_named(mode), settings, reading or ReadOptions())
        if background is not None:
            values["background"] = str(Path(folder) / "background.npy")
            values.pop("background_key", None)
            np.save(values["background"], background)
        yield values


def _print(figures: dict[str, Any], counted: str) -> str:
    model = figures["model"]["name"] if figures["model"] else "no network"
    title = "{mode}, {frame_shape[0]}x{frame_shape[1]} at {fps:g} {0}/s".format(counted, **figures)
    print(f"{title}; {model} on {figures['device']} in {figures['precision']}")
    print(f"{figures['hardware']}\n\n{'ms':16}{'p50':>8}{'p99':>8}{'share':>8}")
    for name, ms in figures["stages_ms"].items():
        print(f"{name:16}{ms['p50']:8.2f}{ms['p99']:8.2f}{ms['share']:8.0%}")
    total = "send to result  {p50:8.2f}{p99:8.2f}    p99.9 {0}, max {max}\n"
    print(total.format(figures["latency_ms"]["p99.9"], **figures["latency_ms"]))
    ending = (
        "{processed} processed, {dropped} dropped, {rejected} rejected; sustains {sustained_fps}"
        " {0}/s\nFirst result {cold_start_s} s after launch; {memory_mb} MB"
    )
    print(ending.format(counted, **figures))
    if "highest_rate" in figures:
        print(f"\nWithin {figures['budget_ms']:g} ms:")
        print(
            "Highest rate at this size:",
            _limit(figures["highest_rate"], "fps", lambda fps: f"{fps:g} {counted}/s"),
        )
        print(
            "Largest frame at this rate:",
            _limit(figures["largest_frame"], "shape", "{0[0]}x{0[1]}".format),
        )
    return title


def _limit(found: dict[str, Any], name: str, shown: Callable[[Any], str]) -> str:
    if "not_searched" in found:
        return f"not searched for. {found['not_searched']}"
    held = f"{shown(found[name])}, with p99 at {found['p99_ms']} ms" if found[name] else "none"
    missed = (
        f"{shown(found['missed_at'])} missed" if found["missed_at"] else "none higher was tried"
    )
    return f"{held}; {missed}. The stage {found['limited_by']} takes the longest."
