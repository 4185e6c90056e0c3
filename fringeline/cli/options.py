"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError

if TYPE_CHECKING:
    from rich.progress import Progress

    from fringeline.acquire.cameras import CameraSettings

FRAMES = "tcp://127.0.0.1:5555"
RESULTS = "tcp://127.0.0.1:5556"


def _is_csv(kind: object, path: Path | None) -> None:
    if path and path.suffix.lower() != ".csv":
        raise FringelineError(f"--log names a .csv file, not {path.name}.")


FileOptions = Annotated[ReadOptions | None, Parameter(name="*", group="Reading files")]
Overwrite = Annotated[bool, Parameter(help="Replace output files that exist.")]
Insecure = Annotated[bool, Parameter(help="Allow listening beyond this machine, unencrypted.")]
Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Positive = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
Lossless = Annotated[bool, Parameter(help="Wait rather than skip frames. Give it at both ends.")]
KeyFile = Annotated[
    Path | None, Parameter(help="A file from `fringeline keys`, the same at both ends.")
]
LogFile = Annotated[
    Path | None,
    Parameter(
        name="--log",
        help="Write each result's time, flags, alarms and numbers to this .csv file.",
        validator=_is_csv,
    ),
]
Source = Annotated[
    str,
    Parameter(
        help="A file, folder or recording; simulator:MODE; micromanager:FILE.cfg; basler, with"
        " :SERIAL or :ADDRESS to choose; or genicam:PRODUCER.cti, with :SERIAL to choose. Any"
        " camera with :demo is its maker's simulation."
    ),
]
LayoutName = Annotated[
    Literal["measure", "align", "volume", "latency"] | None,
    Parameter(help="The viewer's panels. By default they are as you last left them."),
]
Rate = Annotated[float | None, Parameter(validator=validators.Number(gte=0))]
Loop = Annotated[bool, Parameter(help="Start again at the end. The simulator always does.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Cameras")
@dataclass(frozen=True)
class CameraOptions:
    """What to change on a camera.

    Parameters
    ----------
    exposure_ms
        The camera's exposure.
    roi
        The camera's region of interest: left, top, width, height.
    gain
        The camera's gain in its own unit, which is dB on most.
    trigger
        The camera's input that starts each frame, such as Line1; or off, to run freely.
    """

    exposure_ms: Positive = None
    roi: tuple[int, int, int, int] | None = None
    gain: float | None = None
    trigger: str | None = None

    def of(self, source: str, reading: ReadOptions | None) -> "CameraSettings | None":
        """Return the settings for a source, or None if that is no camera."""
        from fringeline.acquire.cameras import KINDS, CameraSettings

        if source.partition(":")[0] in KINDS and not Path(source).exists():
            return CameraSettings(channel=reading.channel if reading else None, **vars(self))
        if self != CameraOptions():
            raise FringelineError("--exposure-ms, --roi, --gain and --trigger are for cameras.")
        return None


AS_IT_IS = CameraOptions()


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    label = TextColumn("{task.description}", markup=False)
    share = TextColumn("{task.percentage:3.0f}%")
    columns, console = (label, BarColumn(), share, TimeRemainingColumn()), Console(stderr=True)
    # Redirecting would take prints past the terminal's guard, and the bar's own codes through it.
    return Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False)
