"""Turn what is drawn, renamed or removed into changes of the settings. It has no widgets."""

import math
from itertools import count
from typing import Any

import numpy as np

from fringeline.viewer.geometry import Box, Point

Values = dict[str, Any]
# No region's name begins with a bracket.
MASK, PUPIL = "(mask)", "(pupil)"
# Each tool, with the setting that it needs and what it does.
TOOLS = {
    "Box": ("regions", "Drag on the measurement to draw a region."),
    "Ellipse": ("regions", "Drag on the measurement to draw a region."),
    "Outline": ("regions", "Drag round a region on the measurement."),
    "Zero": ("zero", "Drag a box whose mean is taken out of every frame."),
    "Mask": ("mask", "Drag an ellipse, outside which nothing is measured."),
    "Pupil": ("pupil", "Drag from the centre to the rim of the pupil for Zernike terms."),
}
_MOST_CORNERS = 24
_TERMS = 37  # that a drawn pupil is fitted with, unless a number was set


def places_of(settings: Values) -> dict[str, Values]:
    """Return the regions, the mask and the pupil, each as a region's outline."""
    places = dict(settings.get("regions") or {})
    if mask := settings.get("mask"):
        places[MASK] = mask
    if settings.get("zernike") and (pupil := settings.get("pupil")):
        x, y, radius = pupil[:3]
        places[PUPIL] = {"ellipse": [x - radius, y - radius, 2 * radius, 2 * radius]}
    return places


def outline_of(tool: str, path: list[Point]) -> Values:
    """Return the outline that a drag along this path stands for."""
    if tool == "Outline":
        return {"polygon": np.round(path[:: math.ceil(len(path) / _MOST_CORNERS)], 1).tolist()}
    start, end = np.array(path[0]), np.array(path[-1])
    if tool == "Pupil":
        start, end = start - (radius := math.dist(start, end)), start + radius
    box: Box = *np.minimum(start, end), *np.abs(end - start)
    return {"box" if tool in ("Box", "Zero") else "ellipse": np.round(box, 1).tolist()}


def drawn(settings: Values, tool: str, outline: Values) -> Values:
    if tool in ("Mask", "Pupil"):
        return moved(settings, MASK if tool == "Mask" else PUPIL, outline)
    taken = {name.casefold() for name in settings.get("regions") or ()}
    stem = "zero" if tool == "Zero" else "region"
    name = next(f"{stem}{n}" for n in count(1) if f"{stem}{n}" not in taken)
    if tool != "Zero":
        return moved(settings, name, outline)
    name = settings.get("zero") or name
    return moved(settings, name, outline) | {"zero": name}


def moved(settings: Values, name: str, outline: Values) -> Values:
    if name == MASK:
        return {"mask": outline}
    if name != PUPIL:
        return {"regions": (settings.get("regions") or {}) | {name: outline}}
    left, top, width, _ = outline["ellipse"]
    pupil = [left + width / 2, top + width / 2, width / 2, *(settings.get("pupil") or ())[3:]]
    return {"pupil": pupil, "zernike": settings.get("zernike") or _TERMS}


def alarm_name(number: str) -> str:
    """Return what an alarm is called that is set in the viewer."""
    return number.replace(".", " ")[:28].strip(" _-")


def renamed(settings: Values, old: str, new: str) -> Values:
    """The zero and the alarms follow a region's name."""
    changes = {"regions": {new if n == old else n: v for n, v in settings["regions"].items()}}
    before, alarms = settings.get("alarms") or {}, Values()
    for name, alarm in before.items():
        if (number := alarm.get("number", "")).startswith(f"{old}."):
            alarm, changes["alarms"] = alarm | {"number": new + number[len(old) :]}, alarms
            own = alarm_name(alarm["number"])
            name = own if name == alarm_name(number) and own not in before | alarms else name
        alarms[name] = alarm
    return changes | ({"zero": new} if settings.get("zero") == old else {})


def removed(settings: Values, name: str) -> Values:
    """An alarm never goes unasked, so the pipeline refuses this while one needs the region."""
    if name in (MASK, PUPIL):
        return {name.strip("()"): None}
    changes = {"regions": {n: v for n, v in settings["regions"].items() if n != name}}
    return changes | ({"zero": None, "zero_tilt": False} if settings.get("zero") == name else {})
