"""Write a whole recording in one call, for work that no stream waits for."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from fringeline.common.layout import Layout
from fringeline.store.recording.format import Entry
from fringeline.store.recording.selection import Selector
from fringeline.store.recording.writer import Writer


def write_recording(
    folder: Path, entries: Iterable[Entry], about: dict[str, Any], layout: Layout
) -> None:
    """Write the entries that `about` chooses to a new folder."""
    selector = Selector(about, layout)
    with closing(Writer(folder, about, layout)) as writer:
        for entry in entries:
            for kept in selector.offer(entry):
                writer.write(kept)
    selector.finish()
