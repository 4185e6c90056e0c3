"""The modes. The registry imports every module here, so a new mode is one more file."""

DEFAULT = "holo"  # for the demo and the simulator
