"""Open files and folders as stacks of frames that are read one at a time."""

from fringeline.acquire.files.sources import open_source, open_sources, open_stack
from fringeline.acquire.files.stack import Origin, Stack

__all__ = ["Origin", "Stack", "open_source", "open_sources", "open_stack"]
