"""The stages that follow a denoised B-scan, whichever mode it came from."""

from fringeline.modes.alarms import RaiseAlarms
from fringeline.modes.scan_numbers import MeasureScan
from fringeline.modes.volumes import BuildVolume, Project

STAGES = Project, BuildVolume, MeasureScan, RaiseAlarms
