"""The errors that users see."""


class FringelineError(ValueError):
    """A fault that the user can mend. The message names the cause, and the way out."""


class FrameError(FringelineError):
    """One frame or message is unusable. A stream counts it as rejected and goes on."""
