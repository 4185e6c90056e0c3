"""The flags that any mode's results may have."""

from fringeline.common.layout import Flag

SIZE_CHANGED = Flag(
    name="size_changed", text="The frame size changed; all but a reference starts afresh"
)
RESTARTED = Flag(
    name="stream_restarted",
    text="A new stream began; it keeps its camera's reference unless it was told to start afresh",
)
STAGE_FAILED = Flag(name="stage_failed", text="Your own stage failed, and its values are missing")
RECORDING_GAP = Flag(
    name="recording_gap", text="The disk is too slow: frames are not being recorded"
)
RECORDING_FAILED = Flag(
    name="recording_failed", text="The recording has failed: frames are not being recorded"
)
# These tell what happened to the stream, so a replay cannot find them again by itself.
HISTORY = RESTARTED, RECORDING_GAP, RECORDING_FAILED
ALL = SIZE_CHANGED, STAGE_FAILED, *HISTORY
