"""The volume that the viewer has seen, for cuts through it."""

import math

import numpy as np

from fringeline.common.messages import Result
from fringeline.viewer.geometry import measured

_MOST_VOXELS = 1 << 25  # 128 MB; a larger volume keeps every second row and A-scan, or fewer


class Volume:
    """Holds one volume's measured B-scans. A slice that did not arrive is NaN in any cut.

    While volumes follow one another live, the last one stays where the scan has not yet got to.
    """

    def __init__(self) -> None:
        self._voxels, self._has = np.empty((0, 0, 0), np.float32), np.zeros(0, bool)
        self._step, self.name = 1, ("", -1)
        self._latest, self._earlier = Result(), Result()  # of this volume, and of the one before

    @staticmethod
    def name_of(stream: str, info: dict[str, dict[str, int]]) -> tuple[str, int] | None:
        return (stream, info["volume"]["index"]) if "volume" in info else None

    def add(self, result: Result, live: bool = False) -> None:
        if not (name := self.name_of(result.stamp.stream, result.info)) or result.blank:
            return
        place, scan = result.info["volume"], measured(result)
        step = math.ceil(math.sqrt(place["slices"] * scan.size / _MOST_VOXELS))
        scan = scan[::step, ::step]
        if self._voxels.shape != (shape := (place["slices"], *scan.shape)):
            self._voxels, self.name = np.empty(shape, np.float32), ("", -1)
        alike = result.info.get("settings") == self._latest.info.get("settings")
        reached = self._latest.info["volume"]["slice"] + 1 if self._latest else 0
        if live and alike and name == (self.name[0], self.name[1] + 1):
            self._has[reached:], self._earlier, reached = False, self._latest, 0
        elif name != self.name:
            self._has, self._earlier = np.zeros(len(self._voxels), bool), Result()
        elif live and not alike:
            self._has[reached:], self._earlier = False, Result()
        if live:
            self._has[reached : place["slice"]] = False
        self._voxels[place["slice"]], self._has[place["slice"]] = scan, True
        if live or name != self.name or place["slice"] >= reached:
            self._latest = result
        self.name, self._step = name, step

    def from_above(self, result: Result, name: str) -> np.ndarray:
        """Return one of a result's en-face pictures."""
        own, earlier = result[name], self._earlier.get(name)
        if self.name == self.name_of(result.stamp.stream, result.info) and name in self._latest:
            result, own = self._latest, self._latest[name]  # a recording's is whole at any place
        if earlier is None or earlier.shape != own.shape:
            return own
        reached = result.info["volume"]["slice"] + 1
        return np.vstack([own[:reached], earlier[reached:]])

    def along(self, number: int) -> np.ndarray | None:
        """Return one B-scan."""
        if not 0 <= number < len(self._has):
            return None
        return np.where(self._has[number], self._voxels[number], np.float32(np.nan))

    def across(self, a_scan: int) -> np.ndarray | None:
        """Return one A-scan of each B-scan, as (depth, B-scans)."""
        if not 0 <= (column := a_scan // self._step) < self._voxels.shape[2]:
            return None
        return np.where(self._has, self._voxels[:, :, column].T, np.float32(np.nan))
