"""The stages that follow a wrapped phase, whichever mode it came from."""

from fringeline.modes import unwrapping
from fringeline.modes.alarms import RaiseAlarms
from fringeline.modes.figure import FindPupil, FitFigure
from fringeline.modes.masking import ApplyMask
from fringeline.modes.orienting import FindSign
from fringeline.modes.regions import MeasureRegions
from fringeline.modes.turns import Anchor
from fringeline.modes.units import InNanometres

UNWRAPPING = ApplyMask, *unwrapping.STAGES
MEASURING = Anchor, FindSign, MeasureRegions, InNanometres, FindPupil, FitFigure, RaiseAlarms
STAGES = *UNWRAPPING, *MEASURING
