"""The stages that follow a denoised B-scan, whichever mode it came from."""

from fringeline.modes.alarms import RaiseAlarms

STAGES = (RaiseAlarms,)
