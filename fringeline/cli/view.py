"""View results."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fringeline.cli import options
from fringeline.common.atomic import check_writable


def view(
    source: str = options.RESULTS,
    /,
    *,
    layout: options.LayoutName = None,
    screenshot: Path | None = None,
    overwrite: options.Overwrite = False,
    keys: options.KeyFile = None,
    title: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)] = "",
) -> None:
    """Show a pipeline's results, or a recording.

    Parameters
    ----------
    source
        The endpoint where the pipeline publishes, or a recording.
    screenshot
        Save the window to this PNG file once it shows results, and quit. Needs no display.
    """
    from fringeline.viewer.launch import show

    if screenshot:
        check_writable(screenshot, overwrite)
    show(source, screenshot, keys, overwrite, layout, title)
