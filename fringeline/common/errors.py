"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class FringelineError(ValueError):
    """A fault that the user can mend. The message names the cause, and the way out."""


class FrameError(FringelineError):
    """One frame or message is unusable. A stream counts it as rejected and goes on."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise FringelineError(
            f'This needs {error.name}. In Fringeline\'s folder, run: pip install ".[{extra}]"'
        ) from error
