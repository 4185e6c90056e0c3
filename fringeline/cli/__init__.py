"""The `fringeline` command. Each subcommand imports what it needs only when it runs."""

import logging
import signal
import sys
from collections.abc import Callable

from cyclopts import App, Parameter

from fringeline.cli import demo, doctor, process, stream, train
from fringeline.errors import FringelineError

app = App(
    name="fringeline",
    help="Real-time holography and OCT: stream, demodulate, denoise, unwrap and view.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    stream.send,
    stream.run,
    stream.view,
    process.process,
    train.train,
    train.adapt,
    doctor.doctor,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def main() -> None:
    handler = logging.StreamHandler()
    logger = logging.getLogger("fringeline")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):  # both end a command tidily
        signal.signal(number, signal.default_int_handler)
    try:
        app()
    except FringelineError as error:
        sys.exit(f"fringeline: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"fringeline: {where}{error.strerror or error}.")
    except MemoryError:
        sys.exit("fringeline: There is not enough memory for frames of this size.")
    except KeyboardInterrupt:
        sys.exit(130)
