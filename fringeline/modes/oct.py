"""The mode `oct`: B-scans as a device shows them."""

from fringeline.modes import scan_results
from fringeline.modes.cleaning import Notch, Stripes, StripeSettings
from fringeline.modes.repeats import Average, ExamineRepeat
from fringeline.modes.scans import (
    DenoiseScan,
    ExamineAnyScale,
    ScanScale,
    finite,
    real,
    scan_outputs,
)
from fringeline.modes.shared import check_fits
from fringeline.modes.sweeps import UndoSweep
from fringeline.pipeline.mode import Mode, register
from fringeline.pipeline.settings import BackgroundSettings
from fringeline.pipeline.stage import Setup, Stage, Work
from fringeline.simulate import streams


class ReadScan(Stage):
    name = "read"
    settings: ScanScale
    outputs = scan_outputs("grey")

    def __call__(self, work: Work) -> None:
        work.result.arrays["bscan"] = real(work.frame, copy=True)
        self.settings.note(work, *work.pixel_um or (None, None))


class KnownStripeSettings(StripeSettings, BackgroundSettings):
    pass


class KnownStripes(Stripes):
    """The background is a B-scan with the sample arm blocked, which shows the lines for certain."""

    settings: KnownStripeSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.blocked = finite(setup.background)

    def admit(self, work: Work) -> None:
        check_fits(work.frame, self.blocked)


_CLEANING = ExamineAnyScale, Notch, KnownStripes, DenoiseScan
_STAGES: tuple[type[Stage], ...]
_STAGES = ReadScan, UndoSweep, ExamineRepeat, Average, *_CLEANING, *scan_results.STAGES
register(Mode("oct", _STAGES, ("denoised",), streams.bscans, "scan"))
