"""Sort the planes of an acquisition into streams: one channel, one position, in order."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """Where a plane lies in an acquisition. The axes that a user can pick are `ReadOptions`."""

    position: int = 0
    time: int = 0
    z_plane: int = 0
    channel: int = 0
    channel_name: str = ""


def choose_planes(
    places: Sequence[Place], options: ReadOptions, lenient: bool = False
) -> dict[int, list[int]]:
    """Return the planes to read for each position, in order.

    Parameters
    ----------
    places
        The place of every plane that is stored. An acquisition that stopped early has fewer.
    options
        The channel, position and z plane that the user picked.
    lenient
        Ignore a pick along an axis on which there is nothing to choose from.

    Returns
    -------
    dict
        For each position, indexes into `places`.

    Raises
    ------
    FringelineError
        If a pick does not exist, or if one is needed and was not given.
    """
    chosen = list(range(len(places)))
    for axis in ("position", "channel", "z_plane"):
        wanted, found = getattr(options, axis), _values(places, chosen, axis)
        if wanted is None or (lenient and len(found) == 1):
            continue
        if wanted not in found:
            raise _ask(places, axis, found, f"It has no {_noun(axis)} {wanted}. ")
        chosen = [n for n in chosen if getattr(places[n], axis) == wanted]
    if len(channels := _values(places, chosen, "channel")) > 1:
        hint = " If they are really frames, save them as such (in Fiji: Image > Properties)."
        raise _ask(places, "channel", channels, after=hint)
    depths = _values(places, chosen, "z_plane")
    if len(depths) > 1 and len(_values(places, chosen, "time")) > 1:
        raise _ask(places, "z_plane", depths, "Time and z are more than one stack of frames. ")
    if options.channel is not None and (name := places[chosen[0]].channel_name):
        log.info("Channel %d is %r.", channels[0], name)
    streams: dict[int, list[int]] = {}
    for n in sorted(chosen, key=places.__getitem__):
        streams.setdefault(places[n].position, []).append(n)
    return streams


def _values(places: Sequence[Place], chosen: list[int], axis: str) -> list[int]:
    return sorted({getattr(places[n], axis) for n in chosen})


def _noun(axis: str) -> str:
    return axis.replace("_", " ")


def _ask(
    places: Sequence[Place], axis: str, found: list[int], before: str = "", after: str = ""
) -> FringelineError:
    names = {place.channel: place.channel_name for place in places} if axis == "channel" else {}
    listed = ", ".join(f"{n} ({names[n]!r})" if names.get(n) else str(n) for n in found)
    if not names and len(found) > 2:
        listed = f"{found[0]} to {found[-1]}"
    counted = f"{len(found)} {_noun(axis)}{'s' * (len(found) > 1)}"
    option = axis.replace("_", "-")
    return FringelineError(f"{before}It has {counted}; pick one with --{option}: {listed}.{after}")
