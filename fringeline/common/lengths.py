"""Round lengths and their units, for the scale bars of figures and of the viewer."""

import math

BAR_SHARE = 0.3  # of an image's width; its scale bar is the longest round length within that
_LENGTHS = (1e6, "m"), (1e3, "mm"), (1.0, "µm"), (1e-3, "nm")  # in um


def round_length(most: float) -> float:
    """Return the longest of 1, 2 or 5 times a power of ten that is no longer than this."""
    decade = 10.0 ** math.floor(math.log10(most))
    return decade * next((step for step in (5, 2) if step * decade <= most), 1)


def length_unit(length: float, unit: str = "µm") -> tuple[float, str]:
    """Return the size and the name of the largest unit that fits. Only µm has other units."""
    if unit != "µm":
        return 1.0, unit
    return next((each for each in _LENGTHS if each[0] <= length), _LENGTHS[-1])


def length_text(length: float, unit: str) -> str:
    size, name = length_unit(length, unit)
    return f"{length / size:.4g} {name}"
