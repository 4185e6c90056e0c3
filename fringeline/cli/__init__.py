"""The `fringeline` command."""

from fringeline.cli.interrupt import handle_interrupts, leave
from fringeline.cli.terminal import guard_terminal


def main() -> None:
    handle_interrupts()
    guard_terminal()
    try:
        from fringeline.cli.app import dispatch  # here, so that Ctrl-C is quiet while it loads

        dispatch()
    except KeyboardInterrupt:
        leave(130)
