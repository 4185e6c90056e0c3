"""Process files."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fringeline.atomic import check_writable
from fringeline.cli import options
from fringeline.errors import FringelineError
from fringeline.pipeline.settings import Mode

log = logging.getLogger(__name__)


def process(
    mode: Mode,
    /,
    *inputs: Path,
    output: options.Output,
    overwrite: options.Overwrite = False,
    config: options.Config = None,
    reading: options.FileOptions = None,
    settings: options.SettingOptions = None,
) -> None:
    """Process files. Each file or folder is a stream of its own.

    Parameters
    ----------
    mode
        What the frames are.
    inputs
        Images, stacks or folders.
    output
        An .npz file; each result array is (frames, rows, columns).
    """
    from fringeline.acquire.files import open_stack
    from fringeline.pipeline.batch import process_stacks
    from fringeline.pipeline.core import Pipeline
    from fringeline.pipeline.output import write_results

    if not inputs:
        raise FringelineError("Name at least one file or folder to process.")
    if output.suffix.lower() != ".npz":
        raise FringelineError(f"The output must be an .npz file, not {output.name}.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise FringelineError(f"{output} is also an input. Choose another name.")
    check_writable(output, overwrite)
    stacks = [open_stack(path, reading) for path in inputs]
    total, flags = sum(map(len, stacks)), Counter[str]()
    with Pipeline(mode, **options.gather(settings, config)) as pipeline:

        def results() -> Iterator[Any]:
            with options.progress_bar() as bar:
                done = process_stacks(pipeline, stacks)
                for result in bar.track(done, total, description="Processing"):
                    flags.update(result.flags)
                    yield result

        write_results(output, results(), pipeline.describe())
    for flag, count in sorted(flags.items()):
        log.warning("%d of %d frames flagged %s.", count, total, flag)
    print(f"Wrote {total} {'frame' if total == 1 else 'frames'} to {output}.")
