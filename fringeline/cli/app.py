"""The subcommands. Each imports what it needs only when it runs."""

import logging
import sys

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from fringeline.common.errors import FringelineError
from fringeline.pipeline.settings import explain
from fringeline.store.recording.format import DAMAGE_LOGGER

EXIT_DAMAGED = 3  # the command finished, but with only what was left of a damaged recording

app = App(
    name="fringeline",
    help="Real-time holography and OCT: stream, demodulate, denoise, unwrap and view.",
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)
# By command, its module. Those that make a pipeline load every mode, which the others are spared.
_COMMANDS = {
    "demo": "live",
    "sample": "sample",
    "live": "live",
    "send": "send",
    "run": "run",
    "view": "view",
    "process": "process",
    "calibrate": "calibrate",
    "bench": "bench",
    "train": "train",
    "adapt": "train",
    "doctor": "doctor",
    "keys": "send",
}
for order, (name, module) in enumerate(_COMMANDS.items()):
    app.command(f"fringeline.cli.{module}:{name}", name=name, sort_key=order)


class _DamageWatch(logging.Handler):
    """Notes whether any reader found a loss, whichever command it was reading for."""

    seen = False

    def emit(self, record: logging.LogRecord) -> None:
        self.seen = True


def dispatch() -> None:
    """Run the command line's command, and turn what went wrong into a sentence and a status."""
    handler = logging.StreamHandler()
    logger = logging.getLogger("fringeline")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logging.getLogger(DAMAGE_LOGGER).addHandler(damage := _DamageWatch())
    try:
        app(exit_on_error=False, print_error=False, result_action="return_value")
    except CycloptsError as error:
        cause = error.__cause__ or error.__context__
        sys.exit(
            f"fringeline: {explain(cause, ()) if isinstance(cause, ValidationError) else error}"
        )
    except FringelineError as error:
        sys.exit(f"fringeline: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"fringeline: {where}{error.strerror or error}.")
    except MemoryError:
        sys.exit("fringeline: There is not enough memory for frames of this size.")
    sys.exit(EXIT_DAMAGED if damage.seen else 0)
