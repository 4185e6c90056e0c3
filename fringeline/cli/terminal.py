"""Keep control codes in names, keys and peers' text from reaching the terminal."""

import io
import sys
from typing import Any, TextIO

from fringeline.common.text import printable


class _Escaping:
    """A text stream that spells out whatever is not printable."""

    def __init__(self, stream: TextIO) -> None:
        # Rich writes to this attribute where it exists, so help and progress bars keep their codes.
        self.rich_proxied_file = stream

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(printable(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def guard_terminal() -> None:
    """Escape all that this process prints, logs or exits with from now on."""
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the terminal may lack a name's letters
            setattr(sys, name, _Escaping(stream))
