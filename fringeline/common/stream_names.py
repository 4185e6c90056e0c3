"""What a stream's name says of the stream that it succeeds.

The marks are part of the name, so they pass through every message and recording that has a stamp.
"""

import hashlib
import re
import uuid

_AFRESH = ".afresh"
_CAMERA = re.compile(r"\.camera-([0-9a-f]{12})\Z")


def new_name(*, afresh: bool = False, camera: str | None = None) -> str:
    """Return a name for a new run of a source, which may be one camera among several."""
    name = uuid.uuid4().hex
    if camera is not None:  # a peer chose this text, which may have any length and any character
        digest = hashlib.sha256(camera.encode(errors="backslashreplace")).hexdigest()
        name += f".camera-{digest[:12]}"
    return name + _AFRESH * afresh


def may_succeed(name: str, earlier: str) -> bool:
    """Return whether a new stream may be a further run of an earlier one's camera."""
    return not name.endswith(_AFRESH) and _CAMERA.findall(name) == _CAMERA.findall(earlier)
