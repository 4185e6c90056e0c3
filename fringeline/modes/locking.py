"""Hold a lock on a stream's sideband, and search again only when a frame stops fitting it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from fringeline.common.layout import Flag
from fringeline.modes.field import FieldState
from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.demodulate import Demodulated
from fringeline.preprocess.holography.lock import Sighting, apart
from fringeline.preprocess.holography.power import Frequency

MOVED = Flag(name="carrier_moved", text="The carrier moved and was found again")
WIDENED = Flag(name="band_widened", text="A steeper sample came into view; the band was widened")
_FADED = 0.4  # fringes this much weaker than at the lock prompt a new search
_STILL = 1 / 36  # of the carrier: a band that has moved less is still well inside its aperture
_RESOLVED = 2.5  # bins; a smaller move is no more than the frame's size can tell
_SPILL, _LEAST_SPILL = 1.3, 2e-4  # more power at the aperture's rim than this prompts a search too
_WIDER = 1.1  # an aperture that must grow by less is not worth a new grid
_REACH = 0.5  # of the carrier: after a longer jump, the mirror sideband may be the same one


@dataclass(frozen=True)
class Lock:
    """A sideband, and how its fringes looked when it was last confirmed."""

    carrier: Frequency
    radius: float
    outline: tuple[float, ...] = ()
    share: float = 0.0  # of the frame's variance
    offset: Frequency = (0.0, 0.0)  # of the band's power from the carrier
    rim: float = 0.0  # the share of that power near the aperture's edge

    @property
    def sideband(self) -> Sideband:
        return Sideband(self.carrier, self.radius, self.outline)


class HoloState(FieldState):
    lock: Lock | None = None
    sighting: Sighting | None = None  # the search that found these fringes at their brightest
    search_again: bool = False
    resize: bool = False  # the lock is to get another aperture, and keep its carrier
    reference_band: Sideband | None = None  # searched for if it is missing
    centred_on: Frequency | None = None  # the carrier that a Fresnel picture's middle stands for
    drifted_to: Frequency | None = None  # the last carrier that the zero was subtracted at


def within_reach(carrier: Frequency, known: Frequency | None) -> bool:
    """Return whether a carrier can be told to be a known one that has moved."""
    if known is None:
        return False
    return apart(carrier, known) < min(_REACH * math.hypot(*known), apart(carrier, known, -1))


@dataclass
class Follower:
    """Brings a state's lock up to date with one frame.

    Attributes
    ----------
    look
        Demodulates the frame.
    search
        Searches the frame.
    variance, shape
        The frame's.
    zero
        The sideband of the reference or the background, if there is one.
    fixed
        Whether the user has given the aperture.
    """

    state: HoloState
    look: Callable[[Sideband], Demodulated]
    search: Callable[[], Sighting | None]
    variance: float
    shape: tuple[int, ...]
    zero: Sideband | None
    fixed: bool

    def __call__(self, flags: set[str]) -> bool:
        """Return whether the frame has fringes. If not, the lock is untouched."""
        state, old = self.state, self.state.lock
        if self.variance == 0:
            return False
        if old and not (state.search_again or state.resize) and self._holds(old):
            return True
        found = self.search()
        last = None if state.search_again else state.sighting
        if found is None or (last and found.is_stray(last)):
            return False
        band = self._aligned(found.sideband)
        if old and (state.search_again or apart(band.carrier, old.carrier) >= self._still(old)):
            flags.add(MOVED.name)
            state.new_zero |= self.zero is None
        elif old and state.resize:
            # A new carrier would take the tilt that has built up since for part of itself.
            band = replace(band, carrier=old.carrier)
        elif old and (band.radii > _WIDER * old.sideband.radii).any():
            flags.add(WIDENED.name)
            band = old.sideband.holding(band)
        elif old:
            band = old.sideband
        now = self._measure(band)
        if old and band == old.sideband:
            now = replace(now, rim=max(now.rim, old.rim))
        if last and last.power > found.power and MOVED.name not in flags:
            found = replace(last, clutter=found.clutter)  # or a slow shutter would hide the strays
        state.lock, state.sighting, state.search_again, state.resize = now, found, False, False
        return True

    def _still(self, band: Lock | Sideband) -> float:
        return max(
            _STILL * min(math.hypot(*band.carrier), 3 * band.radius), _RESOLVED / min(self.shape)
        )

    def _measure(self, band: Sideband) -> Lock:
        seen = self.look(band)
        share = seen.variance / self.variance
        return Lock(band.carrier, band.radius, band.outline, share, seen.offset, seen.rim)

    def _holds(self, old: Lock) -> bool:
        now = self._measure(old.sideband)
        spilling = not self.fixed and now.rim > _SPILL * old.rim + _LEAST_SPILL
        return (
            math.dist(now.offset, old.offset) < self._still(old)
            and _FADED * old.share < now.share
            and not spilling
        )

    def _aligned(self, band: Sideband) -> Sideband:
        """Return the sideband on the side that keeps the phase's sign, and fit for the zero too."""
        state, zero = self.state, self.zero
        known = (state.drifted_to, zero.carrier) if zero else ()
        sides = (
            side
            for carrier in (*known, state.lock.carrier if state.lock else None)
            for side in (band, band.mirrored())
            if within_reach(side.carrier, carrier)
        )
        band = next(sides, band)
        if zero and any(within_reach(band.carrier, carrier) for carrier in known):
            if apart(band.carrier, zero.carrier) < self._still(zero):
                band = replace(band, carrier=zero.carrier)
            return band if self.fixed else band.holding(zero)
        return band
